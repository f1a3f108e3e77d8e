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
	// enter changes what the step is about, and waitsFor returns "" once it is over.
	enter    func(*store.Tx, subject) error
	waitsFor func(subject, store.View, time.Time) string
}

var steps = []step{
	{record.Reissuing, api.ReasonReissuing, "giving every host new keys and certificates", nil, subject.hostsBehind},
	{record.Restarting, api.ReasonRestartingPrograms, "restarting the programs, a host at a time", orderRestarts, subject.restartsLeft},
	{record.Lingering, api.ReasonWaitingForKubeconfigs, "waiting for the old authority's kubeconfigs to end", nil, subject.kubeconfigsLeft},
	{record.Retiring, api.ReasonRetiring, "ceasing to admit the old authority's clients", raiseStage, subject.hostsBehind},
}

func (s subject) stepIndex() int {
	return slices.IndexFunc(steps, func(st step) bool { return st.name == s.authorities.Rotation.Step })
}

// Advance takes the next step of a cluster's rotation, if one is due.
func Advance(tx *store.Tx, cluster *api.Cluster, now time.Time) error {
	s, ok := subjectOf(tx, cluster)
	if !ok {
		return nil
	}
	i := s.stepIndex()
	if i < 0 || s.hold(tx) != "" || steps[i].waitsFor(s, tx, now) != "" {
		return nil
	}
	left := s.lingering(tx, now)
	event := record.Event{Reason: "AuthorityRotated", Message: "the cluster trusts only its new authorities"}
	s.authorities.Rotation.Step = ""
	if i+1 < len(steps) && steps[i+1].name == record.Lingering && len(left) == 0 {
		i++
	}
	if i+1 < len(steps) {
		next := steps[i+1]
		s.authorities.Rotation.Step, event = next.name, record.Event{Reason: next.reason, Message: next.title}
		if next.enter != nil {
			if err := next.enter(tx, s); err != nil {
				return err
			}
		}
	}
	return cmp.Or(record.Authorities.Put(tx, s.authorities), s.announce(tx, event))
}

func raiseStage(_ *store.Tx, s subject) error {
	s.authorities.Rotation.Stage++
	return nil
}

// orderRestarts changes the hosts' files in the same commit, so no program restarts before its host has them.
func orderRestarts(tx *store.Tx, s subject) error {
	next := s.allocation.Edit()
	next.Restarts++
	return cmp.Or(raiseStage(tx, s), record.Allocations.Put(tx, next))
}

func (s subject) hostsBehind(view store.View, _ time.Time) string {
	var behind, silent []string
	problem := ""
	for _, member := range s.allocation.Members {
		standing := certificatesOf(view, member)
		if !member.IsActive() || record.IsCovered(view, member) || standing.Stage >= s.authorities.Rotation.Stage {
			continue
		}
		behind = append(behind, member.Host)
		if !record.IsConnected(record.Hosts.Get(view, member.Host)) {
			silent = append(silent, member.Host)
		} else if standing.Problem != "" && problem == "" {
			problem = fmt.Sprintf("host %s: %s. See `muster describe host %[1]s`", member.Host, standing.Problem)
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
	if blocker := s.cluster.Blocker(); blocker.Reason != api.ReasonReady && blocker.Message != "" {
		return blocker.Message
	}
	return "waiting for the rollout"
}

// lingering returns the old authority's kubeconfigs that still work, the longest-lived last.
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
		text.List(named), left[len(left)-1].Expires.UTC().Format(time.RFC3339), s.cluster.Name)
}
