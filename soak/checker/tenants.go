package checker

import (
	"fmt"
	"slices"
)

const (
	apiServer = "kube-apiserver"
	kubelet   = "kubelet"
)

func (c *Checker) checkStop(host, cluster string, voters []string) {
	if slices.Contains(voters, host) && c.records.living(cluster) != nil {
		c.breach(6, "%s was told to stop its etcd while the voters are %v", host, voters)
	}
}

// checkStep holds a step against the last thing that the steward said, since no manager can know of a later fault.
func (c *Checker) checkStep(uid string, a *allocation, was, is heldHost) {
	isDown := func(m heldHost) bool {
		return m.Update == "Changing" || m.Update == "Rebooting" || m.Update == reinstalling
	}
	removes, restarts := was.Etcd != "Removing" && is.Etcd == "Removing", !isDown(was) && isDown(is)
	seen := c.records.observations[uid]
	if !removes && !restarts || seen == nil {
		return
	}
	var others, healthy int
	var matters bool
	for _, m := range seen.Report.Etcd.Members {
		switch {
		case m.Learner:
		case m.Host == is.Host:
			matters = m.Healthy
		default:
			if others++; m.Healthy && !slices.ContainsFunc(a.Claims, func(o heldHost) bool { return o.Host == m.Host && isDown(o) }) {
				healthy++
			}
		}
	}
	if removes {
		c.seen["etcd members removed"]++
	}
	switch {
	case removes && 2*healthy <= others:
		c.breach(6, "%s was ordered out of the etcd of %s, where %d of the other %d voters are sound", is.Host, a.Cluster, healthy, others)
	case restarts && matters && others > 0 && 2*healthy <= others+1:
		c.breach(6, "%s was ordered to restart in %s, where %d of the other %d voters are sound", is.Host, a.Cluster, healthy, others)
	}
}

func minor(version string) (number int) {
	_, _ = fmt.Sscanf(version, "v1.%d", &number)
	return number
}

// checkSkew leaves out the API servers that have no etcd to serve from, and the hosts that have been given up.
func (c *Checker) checkSkew(cluster string, voters []string) {
	mostBehind := map[string]int{apiServer: 1, "kube-controller-manager": 1, "kube-scheduler": 1, kubelet: 3, "kube-proxy": 3}
	counts := func(plan Plan) bool {
		m, is := c.records.allocations[cluster].find(plan.Claim)
		return is && m.Stage != wiping
	}
	for _, voter := range voters {
		served := c.held[voter].Versions[apiServer]
		if served == "" || !counts(c.held[voter]) {
			continue
		}
		for host, plan := range c.held {
			for program, most := range mostBehind {
				runs := plan.Versions[program]
				if runs == "" || !counts(plan) || most == 1 && !slices.Contains(voters, host) {
					continue
				}
				if behind := minor(served) - minor(runs); behind > most || behind < 0 && program != apiServer {
					c.breach(6, "%s runs %s %s while %s runs %s %s", host, program, runs, voter, apiServer, served)
				}
			}
		}
	}
}
