package steward

import (
	"fmt"
	"time"
)

// slowestStart is how long an API server may take to become ready on a busy host.
const slowestStart = 2 * time.Minute

// outage is a time in which the steward cannot use its cluster's API.
type outage struct {
	since time.Time
	cause string
}

// explain returns nothing while the API may still be starting. Then it keeps to one cause, since every change of a report is a write.
func (o *outage) explain(host string, err error, now time.Time) string {
	if o.cause == "" && now.Sub(o.since) > slowestStart {
		o.cause = fmt.Sprintf("host %s cannot use the cluster's API: %v. See `muster host logs %[1]s kube-apiserver`", host, err)
	}
	return o.cause
}
