package manager_test

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/pki"
)

// trustSite has a cluster named shop, of three control-plane hosts and a worker.
type trustSite struct {
	*managertest.Site
	machines      map[string]*managertest.Machine
	plane, worker string
}

func newTrustSite(t *testing.T) *trustSite {
	t.Parallel()
	s := &trustSite{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(4)
	s.CreateCluster("shop", 3, 1)
	s.AwaitReason("shop", api.ReasonReady)
	for _, name := range s.HostsOf("shop") {
		if host := s.AwaitHost(name, "has certificates", func(h *api.Host) bool { return h.Status.Certificates != nil }); host.Status.Claim.Group == api.ControlPlaneGroup {
			s.plane = name
		} else {
			s.worker = name
		}
	}
	return s
}

func (s *trustSite) tryIssue(request api.CredentialRequest) (api.Credential, error) {
	request.PublicKey = pki.NewKey().PublicPEM()
	return s.ClusterCredential(s.T.Context(), "default", "shop", request)
}

func (s *trustSite) issue(user string) api.Credential {
	s.T.Helper()
	credential, err := s.tryIssue(api.CredentialRequest{User: user})
	s.Must(err)
	return credential
}

func (s *trustSite) silence(host string) {
	s.machines[host].StopAgent()
	s.AwaitHost(host, "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
}

func (s *trustSite) awaitCondition(kind, reason, words string) (cluster *api.Cluster) {
	s.T.Helper()
	s.Eventually(kind+" is "+reason, func() (err error) {
		if cluster, err = s.Clusters("default").Get(s.T.Context(), "shop", metav1.GetOptions{}); err != nil {
			return err
		}
		if c := meta.FindStatusCondition(cluster.Status.Conditions, kind); c == nil || c.Reason != reason || !strings.Contains(c.Message, words) {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
	return cluster
}

func failsSaying(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("want an error with %q, and got %v", words, err)
	}
}

func TestKubeconfigsAreIssuedListedAndRevoked(t *testing.T) {
	s := newTrustSite(t)
	for words, request := range map[string]api.CredentialRequest{
		`"system:masters" is reserved`:    {Groups: []string{"ok", "system:masters"}},
		`"System:node:h1" is reserved`:    {User: "System:node:h1"},
		`"muster:dns" is reserved`:        {Groups: []string{"muster:dns"}},
		`kubeconfig:another" is reserved`: {Groups: []string{"muster:kubeconfig:another"}},
		"without a space":                 {User: " system:admin"},
		"printable":                       {User: "a\nb"},
		"1 to 253 bytes":                  {Groups: []string{""}},
		"too many":                        {Groups: make([]string, 33)},
		"out of range":                    {TTL: metav1.Duration{Duration: 2 * pki.Year}},
	} {
		_, err := s.tryIssue(request)
		failsSaying(t, err, words)
	}
	admin, alice, again := s.issue(""), s.issue("alice"), s.issue("alice")
	if subject := pki.ParseBundle(alice.Certificate)[0].Subject; subject.CommonName != "alice" || !slices.Equal(subject.Organization, []string{"muster:kubeconfig:" + alice.ID}) {
		t.Errorf("alice's certificate is for %v", subject)
	}
	revoke := func(request api.RevokeRequest) (api.Kubeconfigs, error) {
		return s.RevokeKubeconfigs(t.Context(), "default", "shop", request)
	}
	_, err := revoke(api.RevokeRequest{IDs: []string{admin.ID, "nonesuch"}})
	failsSaying(t, err, `"nonesuch", so none was revoked`)
	_, err = revoke(api.RevokeRequest{})
	failsSaying(t, err, "name the kubeconfigs")

	t.Log("a revocation goes ahead in a paused cluster, and is unconfirmed while a control-plane host is silent")
	s.PatchSpec("shop", `{"paused": true}`)
	s.silence(s.plane)
	_, err = revoke(api.RevokeRequest{All: true, User: "alice"})
	s.Must(err)
	awaitUnconfirmed := func(hosts ...string) (all api.Kubeconfigs) {
		s.Eventually(fmt.Sprint("the unconfirmed hosts are ", hosts), func() (err error) {
			if all, err = s.Kubeconfigs(t.Context(), "default", "shop"); err == nil && !slices.Equal(all.Unconfirmed, hosts) {
				err = fmt.Errorf("they are %v", all.Unconfirmed)
			}
			return err
		})
		return all
	}
	awaitUnconfirmed(s.plane)
	s.machines[s.plane].Start()
	revoked := map[string]bool{}
	for _, k := range awaitUnconfirmed().Items {
		revoked[k.ID] = k.Revoked
	}
	if len(revoked) != 3 || revoked[admin.ID] || !revoked[alice.ID] || !revoked[again.ID] {
		t.Errorf("want only alice's two revoked of three, and got %v", revoked)
	}

	s.PatchSpec("shop", `{"paused": false}`)
	s.DeleteCluster("shop")
	s.Eventually("the kubeconfigs go with their cluster", func() error {
		for left := range record.Kubeconfigs.All(s.Records()) {
			return fmt.Errorf("%s is left", left.Name)
		}
		return nil
	})
}

func TestStatusHasTheEarliestExpiryAndSaysWhenRenewalIsOverdue(t *testing.T) {
	s := newTrustSite(t)
	s.silence(s.worker)
	s.PatchSpec("shop", `{"certificates": {"lifetime": "43800h"}}`)
	var cluster *api.Cluster
	s.Eventually("the silent host has the earliest expiry", func() error {
		cluster = s.awaitCondition(api.ClusterCertificatesValid, api.ReasonReady, "")
		if status := cluster.Status.Certificates; status.Host != s.worker || time.Until(status.Expires.Time) > pki.Year {
			return fmt.Errorf("the status says %+v", status)
		}
		return nil
	})

	view, day := s.Records(), 24*time.Hour
	judge := func(later time.Duration) (metav1.Condition, time.Time) {
		judged := cluster.DeepCopy()
		again := trust.Describe(view, judged, time.Now().Add(later))
		return *meta.FindStatusCondition(judged.Status.Conditions, api.ClusterCertificatesValid), again
	}
	now, again := judge(0)
	if later, _ := judge(243 * day); later != now || time.Until(again) < 243*day {
		t.Errorf("nothing should change, or be looked at, before the renewal; %+v became %+v, and the next look is at %s", now, later, again)
	}
	if late, _ := judge(244 * day); late.Reason != api.ReasonRenewalOverdue || !strings.Contains(late.Message, s.worker) {
		t.Errorf("after the renewal was due, the condition is %+v", late)
	}
}

func TestRotationWaitsForWhatItWouldCutOff(t *testing.T) {
	s := newTrustSite(t)
	rotate := func(request api.RotateRequest) (string, error) {
		return s.RotateAuthority(t.Context(), "default", "shop", request)
	}
	old := s.issue("alice")
	s.PatchSpec("shop", `{"paused": true}`)
	_, err := rotate(api.RotateRequest{})
	failsSaying(t, err, "paused")
	s.PatchSpec("shop", `{"paused": false}`)

	s.silence(s.worker)
	authority, err := rotate(api.RotateRequest{})
	s.Must(err)
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReissuing, "the agent of "+s.worker+" does not answer")
	if same, _ := rotate(api.RotateRequest{}); same != authority {
		t.Errorf("asking again began another rotation: %s, then %s", authority, same)
	}
	_, err = s.ExportKeys(t.Context(), "default", "shop")
	failsSaying(t, err, "being replaced")
	chain := pki.ParseBundle(s.issue("bob").Certificate)
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	options.Roots.AppendCertsFromPEM([]byte(old.Authority))
	options.Intermediates.AddCert(chain[len(chain)-1])
	if _, err := chain[0].Verify(options); err != nil {
		t.Errorf("a server that has yet to hear of the new CA refuses a new kubeconfig: %v", err)
	}

	t.Log("a pause holds the next step")
	s.PatchSpec("shop", `{"paused": true}`)
	s.machines[s.worker].Start()
	s.AwaitHost(s.worker, "has new certificates", func(h *api.Host) bool { return h.Status.Certificates.Stage == 1 })
	s.StopManager()
	s.StartManager()
	s.PatchSpec("shop", `{"rollout": {"maxUnavailable": 2}}`)
	s.Eventually("the controller has seen all that", func() error {
		cluster := s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonRotationHeld, "step 1 of 8")
		if c := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterAuthorityRotated); c.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("it is at %+v", c)
		}
		return nil
	})
	s.PatchSpec("shop", `{"paused": false}`)

	cluster := s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonWaitingForKubeconfigs, old.ID+" (alice), until")
	if allocation := record.AllocationFor(s.Records(), cluster); allocation.Restarts != 1 || !allocation.HasRestarted() {
		t.Errorf("the programs should have restarted once: %+v", allocation)
	}
	t.Log("so does the freeze after a restore")
	s.SetFrozen(true)
	_, err = s.RevokeKubeconfigs(t.Context(), "default", "shop", api.RevokeRequest{IDs: []string{old.ID}})
	s.Must(err)
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonRotationHeld, "step 7 of 8")
	s.SetFrozen(false)
	if cluster = s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReady, ""); cluster.Status.Certificates.Authority != authority {
		t.Errorf("the status has %+v, not CA %s", cluster.Status.Certificates, authority)
	}

	t.Log("a second rotation, told to, ends bob's kubeconfig")
	_, err = rotate(api.RotateRequest{EndKubeconfigs: true})
	s.Must(err)
	s.Eventually("no kubeconfig is left", func() error {
		all, err := s.Kubeconfigs(t.Context(), "default", "shop")
		if err == nil && len(all.Items) > 0 {
			err = fmt.Errorf("there are %+v", all.Items)
		}
		return err
	})
}
