package trust

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

func certificatesOf(view store.View, claim record.Claim) api.HostCertificates {
	return *cmp.Or(record.CertificatesOf(view, claim), &api.HostCertificates{})
}

// deadlines keeps the first of the times to come at which a judgement changes.
type deadlines struct{ now, next time.Time }

func (d *deadlines) passed(at time.Time) bool {
	if !d.now.Before(at) {
		return true
	}
	if d.next.IsZero() || at.Before(d.next) {
		d.next = at
	}
	return false
}

// Describe writes all that a Cluster's status says about certificates. It names times, never durations, so it changes
// only when something has happened. It returns when time alone may next change it or allow a step; zero for never.
func Describe(view store.View, cluster *api.Cluster, now time.Time) time.Time {
	s, ok := subjectOf(view, cluster)
	if !ok {
		return time.Time{}
	}
	authority, err := pki.ParseCertificate(s.authorities.Cluster.Certificate)
	if err != nil {
		return time.Time{}
	}
	clock := &deadlines{now: now}
	status := &api.CertificatesStatus{Authority: pki.Fingerprint(authority), AuthorityExpires: metav1.NewTime(authority.NotAfter)}
	var overdue []string
	for _, claim := range s.allocation.Claims {
		standing := certificatesOf(view, claim)
		if !claim.IsActive() || standing.Expires.IsZero() {
			continue
		}
		if status.Expires.IsZero() || standing.Expires.Before(&status.Expires) {
			status.Expires, status.Host = standing.Expires, claim.Host
		}
		if clock.passed(standing.Renews.Add(min(time.Hour, standing.Expires.Sub(standing.Renews.Time)/2))) {
			overdue = append(overdue, claim.Host)
		}
	}
	cluster.Status.Certificates = status

	reason, message := api.ReasonReady, "the certificates renew by themselves"
	outdated := record.OutdatedAgents(view, s.allocation, record.Claim.IsControlPlane)
	switch lost := s.lostAuthority(view); {
	case lost != "":
		reason, message = api.ReasonAuthorityLost, lost
	case len(outdated) > 0 && len(s.authorities.Keyring.Restored) > 0 && len(s.authorities.OtherEncryptionKeys()) > 0:
		reason, message = api.ReasonAgentOutdated, fmt.Sprintf("the agent of %s is too old to take the keys of the snapshot that the cluster was restored from, "+
			"and cannot join its control plane. Have an administrator run `muster upgrade agents`", text.List(outdated))
	case len(overdue) > 0:
		reason, message = api.ReasonRenewalOverdue, fmt.Sprintf("the certificates of %s were not renewed in time, and the first ends at %s. "+
			"A host renews through its agent, by its own clock; see `muster describe host %s`", text.List(overdue), status.Expires.UTC().Format(time.RFC3339), overdue[0])
	case clock.passed(authority.NotAfter.Add(-pki.Year)):
		reason, message = api.ReasonAuthorityExpiring, fmt.Sprintf("the cluster's CA ends at %s; run `muster rotate ca %s` before then",
			authority.NotAfter.UTC().Format(time.RFC3339), s.argument())
	}
	s.setCondition(api.ClusterCertificatesValid, reason, message)
	s.describeRotation(view, clock)
	if len(s.authorities.Revoked)+len(s.authorities.Cutoffs) > 0 {
		clock.passed(lostUntil(view))
	}
	return clock.next
}

func (s subject) lostAuthority(view store.View) string {
	// From these steps a restored store may yet catch up with its hosts, since they need no plan to be taken.
	if step := s.authorities.Rotation.Step; step == record.Reissuing || step == record.Lingering {
		return ""
	}
	for _, claim := range s.allocation.Claims {
		if claim.IsActive() && certificatesOf(view, claim).Stage > s.authorities.Rotation.Stage {
			return fmt.Sprintf("host %s has a CA that the store lacks, so it takes no change and renews nothing. "+
				"Have an administrator restore a backup from after the last rotation, or move the workloads with `muster export %s`", claim.Host, s.argument())
		}
	}
	return ""
}

func (s subject) describeRotation(view store.View, clock *deadlines) {
	if s.authorities.Rotation.Count == 0 {
		return
	}
	steps, i := s.steps()
	if i < 0 {
		s.setCondition(api.ClusterAuthorityRotated, api.ReasonReady, s.outcome())
		return
	}
	at := fmt.Sprintf("step %d of %d, %s: ", i+1, len(steps), steps[i].title)
	if why := s.hold(view); why != "" {
		s.setCondition(api.ClusterAuthorityRotated, api.ReasonRotationHeld, at+why)
		return
	}
	if left := s.lingering(view, clock.now); len(left) > 0 {
		clock.passed(left[0].Expires.Time)
	}
	clock.passed(s.tokensReadAt())
	clock.passed(s.tokensRenewedAt())
	s.setCondition(api.ClusterAuthorityRotated, steps[i].reason, at+cmp.Or(s.waitsFor(view, steps, i, clock.now), "done"))
}

func (s subject) setCondition(kind, reason, message string) {
	status := metav1.ConditionFalse
	if reason == api.ReasonReady {
		status = metav1.ConditionTrue
	}
	record.SetCondition(&s.cluster.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: s.cluster.Generation,
	})
}

// Announce adds an event when the certificates have come to need attention.
func Announce(tx *store.Tx, old, cluster *api.Cluster) error {
	was := meta.FindStatusCondition(old.Status.Conditions, api.ClusterCertificatesValid)
	is := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterCertificatesValid)
	if is == nil || is.Status == metav1.ConditionTrue || was != nil && was.Reason == is.Reason {
		return nil
	}
	return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: is.Reason, Message: is.Message})
}
