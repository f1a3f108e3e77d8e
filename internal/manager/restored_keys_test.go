package manager_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func awaitRevoked(s *managertest.Site, host string) {
	s.T.Helper()
	s.Eventually(host+" is revoked", func() error {
		if !record.Identities.Get(s.Records(), host).Revoked {
			return errors.New("it is not")
		}
		return nil
	})
}

func TestARevokedKeyGetsNothingFromARestoredSite(t *testing.T) {
	t.Parallel()
	for _, format := range []int{1, 2} {
		t.Run(fmt.Sprint("a backup of format ", format), func(t *testing.T) {
			t.Parallel()
			s := managertest.NewSiteAtFormat(t, format)
			machines := s.AddHosts(3)
			s.CreateCluster("shop", 3, 0)
			s.AwaitReason("shop", api.ReasonReady)
			revoked, witness := machines["h3"], machines["h1"]
			request, _ := json.Marshal(protocol.CertificateRequest{Claim: s.AwaitPhase("h3", api.HostClaimed).Status.Claim.UID})
			saved := backUpSite(s)
			if format == 1 {
				first := keyHeldBy(s, revoked)
				s.RaiseFormat()
				awaitKeyInUse(s, revoked, first)
			}
			s.Must(s.RevokeHost(t.Context(), "h3"))
			revokedAt := record.Identities.Get(s.Records(), "h3").Serial.Enrolment
			s.Eventually("h1 has a seal from after the revocation", func() error {
				var seal protocol.Escrow
				content, err := os.ReadFile(filepath.Join(witness.Config.DataDir, "escrow.json"))
				if err = errors.Join(err, json.Unmarshal(content, &seal)); err == nil && seal.Revision < revokedAt {
					err = fmt.Errorf("it is from revision %d", seal.Revision)
				}
				return err
			})
			for _, m := range machines {
				m.StopAgent()
			}

			restoreSiteFrom(s, saved)
			s.Eventually("the store has format 2", func() error { return record.AwaitsFormat(s.Records(), 2) })
			revoked.Start()
			s.Eventually("h3 has reported, and waits for the others", func() error {
				if unverified := record.UnverifiedHosts.Get(s.Records(), "h3"); unverified == nil || !unverified.Heard {
					return fmt.Errorf("its UnverifiedHost is %+v", unverified)
				}
				return nil
			})
			visitWithKey(s, keyHeldBy(s, revoked).Pair).expect(http.StatusConflict, "POST", protocol.CertificatesPath, string(request))
			_, err := s.ResumeRestore(t.Context())
			s.Must(err)
			visitWithKey(s, keyHeldBy(s, revoked).Pair).expect(http.StatusConflict, "POST", protocol.CertificatesPath, string(request))

			t.Log("one other host returns after the resume, and the third stays off")
			witness.Start()
			awaitRevoked(s, "h3")
			wantKeyEnded(s, revoked, keyHeldBy(s, revoked))
			s.Must(s.AcceptHost(t.Context(), "h2"))
			s.Eventually("h1 is no longer unverified", func() error {
				if unverified := record.UnverifiedHosts.Get(s.Records(), "h1"); unverified != nil {
					return fmt.Errorf("its UnverifiedHost is %+v", unverified)
				}
				return nil
			})
		})
	}
}

func TestAHostFromAfterARotationJoinsASiteRestoredFromBeforeIt(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	saved := backUpSite(s)
	startRotation(s)
	m := s.AddHosts(1)["h1"]
	m.StopAgent()
	held := keyHeldBy(s, m)
	restoreSiteFrom(s, saved)
	s.Must(enrolAgain(s, m))
	m.Start()
	awaitKeyInUse(s, m, held)
}
