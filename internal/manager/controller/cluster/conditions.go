package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
	"github.com/muster/muster/internal/text"
)

// ready judges whether the cluster is usable now. A silent agent alone does not count against it:
// what matters is the Node, and the steward sees that.
func (s *survey) ready(quorum verdict, outcome rollout.Outcome) verdict {
	if steward := s.allocation.ClaimOn(s.allocation.Steward); steward != nil && steward.Reinstall.Halts() {
		return verdict{reason: api.ReasonProgressing, message: steward.Host + ": " + s.reinstallStep(*steward)}
	}
	if !record.IsConnected(record.Hosts.Get(s.view, s.allocation.Steward)) {
		return verdict{reason: api.ReasonHostSilent, unknown: s.report.Serving, message: fmt.Sprintf(
			"no control-plane host's agent answers, so the cluster cannot be seen. Check the power and the network of %s", text.List(s.controlPlanes()))}
	}
	if outage := s.etcdOutage(quorum); outage.isOutage() {
		return outage
	}
	if s.orders.Restore != nil && s.problemOn(s.allocation.Steward) == "" {
		return quorum
	}
	if outcome.Blocker.Reason == api.ReasonBlocked && !s.allocation.ClaimOn(s.allocation.Steward).IsSetUp() {
		return verdict{reason: outcome.Blocker.Reason, message: outcome.Blocker.Message}
	}
	behind := s.stalledFront()
	nodes := 0
	for _, claim := range s.allocation.Claims {
		if !claim.IsNode() || !claim.IsStaying() || claim.IsKept() {
			continue
		}
		nodes++
		if !s.report.Serving || !s.nodes[claim.Host].Ready || !progressOf(record.Hosts.Get(s.view, claim.Host), claim).Done {
			behind = append(behind, claim)
		}
	}
	if len(behind) > 0 {
		return s.explain(behind)
	}
	if s.report.Broken != "" {
		return verdict{reason: api.ReasonBroken, message: s.report.Broken}
	}
	if !s.report.Usable {
		return verdict{reason: api.ReasonProgressing, message: cmp.Or(s.report.Problem, "waiting for the controller manager")}
	}
	return verdict{reason: api.ReasonReady, message: fmt.Sprintf("%d of %[1]d nodes are Ready", nodes)}
}

// rolledOut judges whether anything that the spec asks for is still to be done.
func (s *survey) rolledOut(ready verdict, outcome rollout.Outcome) verdict {
	kept := s.keptBack()
	unmet := !record.IsPlaced(s.view, s.allocation, s.cluster) || slices.ContainsFunc(s.allocation.Claims, record.Claim.AwaitsReplacement)
	switch {
	case unmet && s.cluster.Spec.Paused:
		return verdict{reason: api.ReasonPaused, message: s.whyPaused()}
	case unmet:
		return unplaced(s.view, s.cluster)
	case outcome.Blocker.Reason != "":
		return verdict{reason: outcome.Blocker.Reason, message: outcome.Blocker.Message}
	case kept.reason != "":
		return kept
	case outcome.Doing != "":
		return s.underWay(ready, outcome)
	case !ready.holds():
		return verdict{reason: ready.reason, message: ready.message}
	}
	var behind []record.Claim
	for _, claim := range s.allocation.Claims {
		host := record.Hosts.Get(s.view, claim.Host)
		if (claim.IsWiping() || claim.IsKept()) && !record.IsConnected(host) {
			continue
		}
		if !claim.IsStaying() || !progressOf(host, claim).Done || !s.followsPlan(claim) || claim.IsParked() && !s.nodes[claim.Host].Drained {
			behind = append(behind, claim)
		}
	}
	if len(behind) > 0 {
		return s.explain(behind)
	}
	if problem := s.insideProblem(); problem != "" {
		return verdict{reason: api.ReasonHostFailing, message: problem}
	}
	if !s.reportIsCurrent || !s.report.Settled {
		return verdict{reason: api.ReasonProgressing, message: "waiting for " + s.allocation.Steward + " to apply the change inside the cluster"}
	}
	if mismatched := s.mismatched(); mismatched.reason != "" {
		return mismatched
	}
	return verdict{reason: api.ReasonReady, message: "the cluster matches its spec"}
}

// underWay says what a rollout is doing, and whom it waits for.
func (s *survey) underWay(ready verdict, outcome rollout.Outcome) verdict {
	var busy []record.Claim
	for _, claim := range s.allocation.Claims {
		if claim.IsLeaving() || slices.Contains(outcome.Busy, claim.Host) {
			busy = append(busy, claim)
		}
	}
	v := ready
	if len(busy) > 0 && !ready.isOutage() {
		v = s.explain(busy)
	} else if ready.holds() {
		return verdict{reason: api.ReasonProgressing, message: outcome.Doing}
	}
	return verdict{reason: v.reason, message: outcome.Doing + ". " + v.message}
}

func (s *survey) whyPaused() string {
	return fmt.Sprintf("the cluster is paused. Run `muster resume %s -n %s`", s.cluster.Name, s.cluster.Namespace)
}

func (s *survey) problemOn(host string) string {
	claim := s.allocation.ClaimOn(host)
	return problemOf(*claim, progressOf(record.Hosts.Get(s.view, host), *claim))
}

// insideProblem is what keeps the steward from finishing, if anything.
func (s *survey) insideProblem() string {
	if _, err := plan.Manifests(s.view, s.cluster); err != nil {
		return err.Error()
	}
	if conflicts := addressing.Conflicts(s.view, s.allocation); len(conflicts) > 0 {
		return conflicts[0]
	}
	return cmp.Or(s.etcd().Problem, s.report.Problem)
}

// explain names the likeliest cause of hosts being behind: a silent host, then a failing one, then ordinary work.
func (s *survey) explain(behind []record.Claim) verdict {
	var silent, steps []string
	var failing, hint string
	hostsAt := map[string][]string{}
	for _, claim := range behind {
		host := record.Hosts.Get(s.view, claim.Host)
		progress := progressOf(host, claim)
		if !record.IsConnected(host) && claim.IsStaying() && !claim.IsKept() && !claim.IsBooting() {
			silent = append(silent, claim.Host)
			continue
		}
		if progress.Problem != "" && failing == "" && !claim.Reinstall.Halts() {
			failing = fmt.Sprintf("host %s, %s", claim.Host, problemOf(claim, progress))
			if progress.Program == "" {
				failing += fmt.Sprintf(". See `muster describe host %s`", claim.Host)
			}
		}
		step := s.stepOf(claim, progress)
		if strings.HasPrefix(step, notReady) && !strings.Contains(step, "`") {
			hint = cmp.Or(hint, fmt.Sprintf(". If that lasts, see `muster host logs %s kubelet`", claim.Host))
		}
		if hostsAt[step] == nil {
			steps = append(steps, step)
		}
		hostsAt[step] = append(hostsAt[step], claim.Host)
	}
	if len(silent) > 0 {
		return verdict{reason: api.ReasonHostSilent, message: fmt.Sprintf(
			"the agent of %s does not answer. Have an administrator check its power (`muster host power status %s`) and its network", text.List(silent), silent[0])}
	}
	var parts []string
	for _, step := range steps[:min(len(steps), 4)] {
		parts = append(parts, text.List(hostsAt[step])+": "+step)
	}
	// What the steward finds may be the cause of a host's trouble, or have nothing to do with it. So neither hides the other.
	doing, inside := strings.Join(parts, "; ")+hint, s.insideProblem()
	switch {
	case s.report.Broken != "":
		return verdict{reason: api.ReasonBroken, message: s.report.Broken + ". Also, " + cmp.Or(failing, doing)}
	case inside != "":
		return verdict{reason: api.ReasonHostFailing, message: inside + ". Also, " + cmp.Or(failing, doing)}
	case failing != "":
		return verdict{reason: api.ReasonHostFailing, message: failing}
	}
	if record.Observations.Get(s.view, s.allocation.Name) == nil && !slices.ContainsFunc(behind, func(c record.Claim) bool { return !c.IsStaying() || c.IsBooting() }) {
		// Naming the hosts that are done would cost a write for each.
		return verdict{reason: api.ReasonProgressing, message: "starting the control plane on " + text.List(s.controlPlanes())}
	}
	return verdict{reason: api.ReasonProgressing, message: doing}
}

const notReady = "the Node is not Ready: "

var etcdSteps = map[lifecycle.EtcdPhase]string{
	lifecycle.EtcdWaiting: "waiting to join etcd", lifecycle.EtcdAdding: "joining etcd", lifecycle.EtcdLearning: "catching up with etcd",
	lifecycle.EtcdRetiring: "stopping its API server", lifecycle.EtcdRemoving: "leaving etcd", lifecycle.EtcdAbandoning: "leaving etcd",
}

func (s *survey) stepOf(claim record.Claim, progress api.HostProgress) string {
	node := s.nodes[claim.Host]
	switch {
	case claim.IsWiping():
		return protocol.StepWiping
	case claim.IsLeaving() && !claim.IsNode():
		return "handing over"
	case claim.Phase() == lifecycle.Removing, claim.KeepsDrained() && !node.Drained:
		return cmp.Or(node.Why, "draining")
	case s.reinstallStep(claim) != "":
		return s.reinstallStep(claim)
	case claim.Update() == lifecycle.Rebooting && !record.IsConnected(record.Hosts.Get(s.view, claim.Host)):
		return "rebooting"
	case etcdSteps[claim.EtcdPhase()] != "" && (progress.Done || claim.EtcdPhase() != lifecycle.EtcdWaiting):
		return etcdSteps[claim.EtcdPhase()]
	case claim.IsLeaving():
		return "leaving once its successor serves"
	case !progress.Done:
		return progress.Step
	case !claim.IsNode() || node.Ready:
		return "taking up the change"
	case node.Why != "":
		return notReady + node.Why
	}
	return "waiting for the Node to be Ready"
}

func (s *survey) controlPlanes() []string {
	var names []string
	for _, claim := range s.allocation.Claims {
		if claim.IsControlPlane() {
			names = append(names, claim.Host)
		}
	}
	return names
}
