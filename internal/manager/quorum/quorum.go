// Package quorum refuses an operator's order that would leave a cluster's etcd without a majority, unless it is forced.
package quorum

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// Check refuses an outage of all the hosts together. Called in the transaction that orders it, it sees every earlier order.
func Check(view store.View, outage api.Outage, hosts ...string) error {
	judged := map[string]bool{}
	for _, host := range hosts {
		allocation, claim := record.HolderOf(view, host)
		if claim == nil || !votes(*claim) || judged[allocation.Name] {
			continue
		}
		judged[allocation.Name] = true
		if err := checkCluster(view, allocation, outage, hosts); err != nil {
			return err
		}
	}
	return nil
}

func votes(claim record.Claim) bool { return claim.IsControlPlane() && claim.EtcdPhase().Votes() }

func checkCluster(view store.View, allocation *record.Allocation, outage api.Outage, hosts []string) error {
	observed := record.Observations.Get(view, allocation.Name)
	if observed == nil {
		// The cluster has never run.
		return nil
	}
	var taken, absent []string
	voters, left := 0, 0
	for _, claim := range allocation.Claims {
		if !votes(claim) {
			continue
		}
		voters++
		switch state := stateOf(view, claim, observed.Report.Etcd); {
		case slices.Contains(hosts, claim.Host) && state.loses(outage):
			taken = append(taken, claim.Host)
		case state.why() != "":
			absent = append(absent, claim.Host+" is "+state.why())
		default:
			left++
		}
	}
	needed := voters/2 + 1
	if len(taken) == 0 || left >= needed {
		return nil
	}
	cause := fmt.Sprintf("without %s it could count on %d of its %d etcd members, and needs %d", text.List(taken), left, voters, needed)
	next := "Take fewer hosts at a time"
	switch {
	case voters == 1:
		cause, next = taken[0]+" is its only etcd member", "Scale its control plane to 3 first"
	case len(absent) > 0:
		cause, next = fmt.Sprintf("%s (%s)", cause, text.List(absent)), "Bring the others back first"
	}
	return route.Errorf(http.StatusConflict, "cluster %s would lose its quorum: %s. %s, or give --force", allocation.Cluster, cause, next)
}

// state is what keeps a member from being counted on.
type state struct {
	// down says why the member is known not to serve. The others may still do so.
	down                      string
	silent, drained, starting bool
}

func (s state) why() string {
	switch {
	case s.down != "":
		return s.down
	case s.silent:
		return "silent"
	case s.drained:
		return "drained"
	case s.starting:
		return "still starting"
	}
	return ""
}

// loses reports whether an outage takes anything from the cluster. A silent host's etcd may be running, so it is not to be
// switched off; but a power cycle is how such a host is brought back.
func (s state) loses(outage api.Outage) bool {
	switch outage {
	case api.OutageDrain:
		return s.down == "" && !s.silent && !s.drained
	case api.OutageCycle:
		return s.down == "" && !s.silent
	default:
		return s.down == ""
	}
}

// noticed is how long the steward's report may take to show that a member is away.
const noticed = time.Minute

// isStarting covers the time after a cut in which a host's agent is back and its etcd is not.
func isStarting(host *api.Host, power *record.Power, link *record.Link) bool {
	if power.CutAgent == "" || link == nil {
		return false
	}
	// Until the new agent has said how far it is, the Host has the old one's word.
	order, err := resourceversion.CompareResourceVersion(host.ResourceVersion, link.ResourceVersion)
	outdated := err == nil && order < 0 && time.Since(power.CutAt) < noticed
	return outdated || host.Status.Progress == nil || !host.Status.Progress.Done
}

func stateOf(view store.View, claim record.Claim, etcd *protocol.EtcdReport) state {
	host := cmp.Or(record.Hosts.Get(view, claim.Host), &api.Host{})
	power := cmp.Or(record.Powers.Get(view, claim.Host), &record.Power{})
	link := record.Links.Get(view, claim.Host)
	s := state{silent: !record.IsConnected(host), drained: host.Spec.Drain || claim.Drain, starting: isStarting(host, power, link)}
	switch {
	case host.Status.Power == api.PowerOff:
		s.down = "off"
	case claim.Reinstall.Halts():
		s.down = "being reinstalled"
	case slices.ContainsFunc(power.Orders, record.PowerOrder.WillCut):
		s.down = "ordered off"
	case link != nil && power.CutAgent != "" && link.Instance == power.CutAgent, claim.Update() == lifecycle.Rebooting:
		s.down = "restarting"
	case etcd != nil && !slices.ContainsFunc(etcd.Members, func(m protocol.EtcdMember) bool { return m.Host == claim.Host && m.Healthy }):
		s.down = "not healthy in etcd"
	}
	return s
}
