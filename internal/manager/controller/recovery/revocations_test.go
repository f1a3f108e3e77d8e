package recovery_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func (s site) issueKubeconfig(user string) api.Credential {
	s.T.Helper()
	credential, err := s.ClusterCredential(s.T.Context(), "default", "shop", api.CredentialRequest{User: user, PublicKey: pki.NewKey().PublicPEM()})
	s.Must(err)
	return credential
}

func (s site) revokeKubeconfigs(request api.RevokeRequest) {
	s.T.Helper()
	_, err := s.RevokeKubeconfigs(s.T.Context(), "default", "shop", request)
	s.Must(err)
}

func (s site) awaitHeeded() {
	s.T.Helper()
	s.Eventually("every API server heeds the revocations", func() error {
		all, err := s.Kubeconfigs(s.T.Context(), "default", "shop")
		if len(all.Unconfirmed) > 0 {
			return fmt.Errorf("%v do not", all.Unconfirmed)
		}
		return err
	})
}

// refuses does what an API server's authorizers do.
func refuses(trust protocol.Trust, credential api.Credential) bool {
	subject := pki.ParseBundle(credential.Certificate)[0].Subject
	cutoff := trust.Cutoffs.Of(subject.CommonName)
	return slices.Contains(trust.Revoked, credential.ID) || cutoff > 0 && !slices.ContainsFunc(subject.Organization, func(group string) bool {
		return group >= protocol.IssuedGroup(cutoff) && group < protocol.IssuedGroupPrefix+"a"
	})
}

func TestARestoreRevivesNoKubeconfig(t *testing.T) {
	for _, way := range []string{"with seals", "without seals", "with the host vouched for"} {
		t.Run(way, func(t *testing.T) {
			s := newSite(t, 1)
			uid := string(s.ready("shop", 0).UID)
			early, frozen := s.issueKubeconfig("ann"), s.issueKubeconfig("ann")
			saved := s.backUp()
			late, bob, carl := s.issueKubeconfig("ann"), s.issueKubeconfig("bob"), s.issueKubeconfig("carl")
			s.revokeKubeconfigs(api.RevokeRequest{IDs: []string{early.ID, late.ID}})
			s.awaitHeeded()

			var mu sync.Mutex
			var followed protocol.Trust
			host := s.machines["h1"]
			host.OnPlan(func(node *protocol.Node) string {
				mu.Lock()
				defer mu.Unlock()
				if followed = node.Trust; !refuses(followed, early) || !refuses(followed, late) {
					t.Errorf("the host follows a plan that admits a revoked kubeconfig: %+v", followed)
				}
				return ""
			})
			expect := func(refused bool, credentials ...api.Credential) {
				t.Helper()
				s.awaitHeeded()
				mu.Lock()
				defer mu.Unlock()
				for i, credential := range credentials {
					if refuses(followed, credential) != refused {
						t.Errorf("kubeconfig %d should be refused: %t; the host follows %+v", i, refused, followed)
					}
				}
			}

			switch way {
			case "with seals":
				s.restoreWithSeals(saved)
			case "without seals":
				s.restore(saved)
			default:
				host.StopAgent()
				s.restore(saved)
			}
			s.revokeKubeconfigs(api.RevokeRequest{IDs: []string{frozen.ID}})
			s.resume()
			if way == "with the host vouched for" {
				s.Must(s.AcceptHost(t.Context(), "h1"))
				host.Start()
			} else {
				s.Eventually("the cluster is accepted", func() error { return s.AcceptCluster(t.Context(), "default", "shop") })
			}
			s.Eventually("the store has the revocations again", func() error {
				if revoked := record.Authorities.Get(s.Records(), uid).Revoked; len(revoked) != 3 {
					return fmt.Errorf("it has %v", revoked)
				}
				return nil
			})
			s.AwaitReason("shop", api.ReasonReady)
			expect(true, early, late, frozen)
			expect(false, bob, carl)

			t.Log("those that were issued after the backup can be revoked, whether or not they are listed")
			s.revokeKubeconfigs(api.RevokeRequest{All: true, User: "bob"})
			expect(true, bob)
			expect(false, carl, s.issueKubeconfig("bob"))
			s.revokeKubeconfigs(api.RevokeRequest{All: true})
			expect(true, bob, carl)
			expect(false, s.issueKubeconfig("carl"))

			t.Log("a second restore, from the same backup, undoes none of that")
			s.restore(saved)
			s.resume()
			s.Eventually("the cluster is accepted", func() error { return s.AcceptCluster(t.Context(), "default", "shop") })
			s.Eventually("the store has the cutoff again", func() error {
				if a := record.Authorities.Get(s.Records(), uid); len(a.Cutoffs) == 0 {
					return fmt.Errorf("it has %v", a.Denials())
				}
				return nil
			})
			expect(true, frozen, bob, carl)
			expect(false, s.issueKubeconfig("carl"))
		})
	}
}

func TestAnOlderAgentGetsNoPlanThatMayLackItsRevocations(t *testing.T) {
	s := newSite(t, 1)
	s.ready("shop", 0)
	first, second := s.issueKubeconfig("ann"), s.issueKubeconfig("ann")
	s.revokeKubeconfigs(api.RevokeRequest{IDs: []string{first.ID}})
	saved := s.backUp()
	_, claim := record.HolderOf(s.Records(), "h1")
	expect := func(view store.View, count int64, well, unsafe bool) {
		t.Helper()
		report := &protocol.Report{
			Claim: claim.UID, Holding: &protocol.Holding{}, Certificates: &api.HostCertificates{Revocations: count}, Progress: &api.HostProgress{Done: well},
		}
		if why := trust.WhyUnsafeToPlan(view, "h1", report); (why != "") != unsafe {
			t.Errorf("with a count of %d, and well: %t, the verdict is %q", count, well, why)
		}
		report.Holding.Unlisted = &protocol.Denials{}
		if why := trust.WhyUnsafeToPlan(view, "h1", report); why != "" {
			t.Errorf("a new agent is held back: %s", why)
		}
	}
	expect(s.Records(), 0, false, false)
	s.restore(saved)
	for range 2 {
		view := s.Records()
		expect(view, 1, true, false)
		expect(view, 2, true, true)
		expect(view, 0, false, true)
		s.revokeKubeconfigs(api.RevokeRequest{IDs: []string{second.ID}})
	}
}
