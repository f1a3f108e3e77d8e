package trust

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// step is one of a rotation's.
type step struct {
	name   record.RotationStep
	reason string
	title  string
	// forKeys steps are left out of a rotation that replaces only the CAs.
	forKeys bool
	// enter changes what the step is about, and waitsFor returns "" once it is over.
	enter    func(*store.Tx, subject, time.Time) error
	waitsFor func(subject, store.View, time.Time) string
}

// allSteps restart every program only after all API servers sign with the new key, so that no kubelet asks one of them for an old token.
var allSteps = []step{
	{record.Reissuing, api.ReasonReissuing, "giving every host new keys and certificates", false, nil, subject.hostsBehind},
	{record.Accepting, api.ReasonAcceptingKeys, "restarting the API servers to accept new keys for tokens and Secrets", true, acceptKeys, subject.apiServersLeft},
	{record.Switching, api.ReasonSwitchingKeys, "restarting the API servers to use the new keys", true, switchKeys, subject.apiServersLeft},
	{record.Restarting, api.ReasonRestartingPrograms, "restarting the programs, a host at a time", false, orderRestarts, subject.restartsLeft},
	{record.Rewriting, api.ReasonRewritingSecrets, "moving Secrets and pods to the new keys", true, orderRewrite, subject.oldKeysNeeded},
	{record.Dropping, api.ReasonDroppingKeys, "restarting the API servers without the old keys", true, dropKeys, subject.apiServersLeft},
	{record.Lingering, api.ReasonWaitingForKubeconfigs, "waiting for the old CA's kubeconfigs to end", false, nil, subject.kubeconfigsLeft},
	{record.Retiring, api.ReasonRetiring, "ceasing to admit the old CA's clients", false, raiseStage, subject.hostsBehind},
}

// steps returns those of the cluster's rotation, and the index of the present one or -1.
func (s subject) steps() ([]step, int) {
	rotation := s.authorities.Rotation
	steps := slices.DeleteFunc(slices.Clone(allSteps), func(st step) bool { return st.forKeys && !rotation.Keys })
	return steps, slices.IndexFunc(steps, func(st step) bool { return st.name == rotation.Step })
}

// waitsFor returns "" once the step after the ith may be taken.
func (s subject) waitsFor(view store.View, steps []step, i int, now time.Time) string {
	why := steps[i].waitsFor(s, view, now)
	if slices.ContainsFunc(steps[i:], func(st step) bool { return st.forKeys }) {
		return cmp.Or(s.agentsBehind(view), why)
	}
	return why
}

// outcome describes a rotation that has finished.
func (s subject) outcome() string {
	if s.authorities.Rotation.Keys {
		return "the cluster trusts only its new CAs and keys"
	}
	return "the cluster trusts only its new CAs. It has kept its keys for service accounts and for Secrets: " +
		"to replace those, run `muster rotate ca " + s.argument() + "` again once every manager is upgraded"
}

// Advance takes the next step of a cluster's rotation, if one is due.
func Advance(tx *store.Tx, cluster *api.Cluster, now time.Time) error {
	s, ok := subjectOf(tx, cluster)
	if !ok {
		return nil
	}
	steps, i := s.steps()
	if i < 0 || s.hold(tx) != "" || s.lostAuthority(tx) != "" || s.waitsFor(tx, steps, i, now) != "" {
		return nil
	}
	if steps[i].name == record.Dropping {
		forgetKeys(s.authorities)
	}
	left := s.lingering(tx, now)
	event := record.Event{Reason: "AuthorityRotated", Message: s.outcome()}
	s.authorities.Rotation.Step = ""
	if i+1 < len(steps) && steps[i+1].name == record.Lingering && len(left) == 0 {
		i++
	}
	if i+1 < len(steps) {
		next := steps[i+1]
		s.authorities.Rotation.Step, event = next.name, record.Event{Reason: next.reason, Message: next.title}
		if next.enter != nil {
			if err := next.enter(tx, s, now); err != nil {
				return err
			}
		}
	}
	return cmp.Or(record.Authorities.Put(tx, s.authorities), s.announce(tx, event))
}

func raiseStage(_ *store.Tx, s subject, _ time.Time) error {
	s.authorities.Rotation.Stage++
	return nil
}

// orderRestarts changes the hosts' files in the same commit, so no program restarts before its host has them.
func orderRestarts(tx *store.Tx, s subject, now time.Time) error {
	return cmp.Or(raiseStage(tx, s, now), record.OrderRestarts(tx, s.allocation))
}

func (s subject) hostsBehind(view store.View, _ time.Time) string {
	var behind, silent []string
	problem := ""
	for _, claim := range s.allocation.Claims {
		standing := certificatesOf(view, claim)
		if !claim.IsActive() || record.IsCovered(view, claim) || standing.Stage >= s.authorities.Rotation.Stage {
			continue
		}
		behind = append(behind, claim.Host)
		if !record.IsConnected(record.Hosts.Get(view, claim.Host)) {
			silent = append(silent, claim.Host)
		} else if standing.Problem != "" && problem == "" {
			problem = fmt.Sprintf("host %s: %s. See `muster describe host %[1]s`", claim.Host, standing.Problem)
		}
	}
	switch {
	case len(silent) > 0:
		return fmt.Sprintf("the agent of %s does not answer. Bring the host back, or run `muster host replace %s`", text.List(silent), silent[0])
	case len(behind) > 0:
		return cmp.Or(problem, "waiting for "+text.List(behind))
	}
	return ""
}

func (s subject) restartsLeft(view store.View, now time.Time) string {
	if s.allocation.HasRestarted() {
		return s.hostsBehind(view, now)
	}
	return s.rolloutBlocker()
}

func (s subject) rolloutBlocker() string {
	if blocker := s.cluster.Blocker(); blocker.Reason != api.ReasonReady && blocker.Message != "" {
		return blocker.Message
	}
	return "waiting for the rollout"
}

// lingering returns the old CA's kubeconfigs that still work, the longest-lived last.
func (s subject) lingering(view store.View, now time.Time) []api.Kubeconfig {
	if s.authorities.Rotation.EndKubeconfigs {
		return nil
	}
	return slices.DeleteFunc(s.unexpired(view, now), func(k api.Kubeconfig) bool { return k.Revoked || !k.OldAuthority })
}

func (s subject) kubeconfigsLeft(view store.View, now time.Time) string {
	left := s.lingering(view, now)
	if len(left) == 0 {
		return ""
	}
	var named []string
	for _, k := range left {
		named = append(named, fmt.Sprintf("%s (%s)", k.ID, k.User))
	}
	return fmt.Sprintf("%s, until %s at the latest. To finish sooner, issue new ones and run `muster kubeconfig %s --revoke old`",
		text.List(named), left[len(left)-1].Expires.UTC().Format(time.RFC3339), s.argument())
}
