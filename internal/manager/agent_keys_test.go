package manager_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// heldKey is what an agent's identity.json has for the managers.
type heldKey struct {
	pki.Pair
	Authority string `json:"authority"`
}

func identityFileOf(m *managertest.Machine) string {
	return filepath.Join(m.Config.DataDir, "identity.json")
}

func keyHeldBy(s *managertest.Site, m *managertest.Machine) (held heldKey) {
	content, err := os.ReadFile(identityFileOf(m))
	s.Must(errors.Join(err, json.Unmarshal(content, &held)))
	return held
}

// giveKey changes the identity of an agent that is not running.
func giveKey(s *managertest.Site, m *managertest.Machine, held heldKey, previous *pki.Pair) {
	content, err := json.Marshal(struct {
		heldKey
		Format   int               `json:"format"`
		Name     string            `json:"name"`
		Hardware protocol.Hardware `json:"hardware"`
		Previous *pki.Pair         `json:"previous"`
	}{held, 1, m.Config.Name, m.Hardware(), previous})
	s.Must(errors.Join(err, os.WriteFile(identityFileOf(m), content, 0o600)))
}

// ageKey signs a stopped agent's key again, as if that had been some time ago.
func ageKey(s *managertest.Site, m *managertest.Machine, ago, lifetime time.Duration) heldKey {
	held := keyHeldBy(s, m)
	leaf := pki.ParseBundle(held.Certificate)[0]
	authority, err := record.Sites.Get(s.Records(), record.SiteName).Authority.Authority()
	s.Must(err)
	profile := pki.Profile{Name: leaf.Subject.CommonName, Groups: leaf.Subject.Organization, Client: true, Lifetime: lifetime}
	held.Certificate, err = authority.Sign(leaf.PublicKey, profile, time.Now().Add(-ago))
	s.Must(err)
	giveKey(s, m, held, nil)
	return held
}

func visitWithKey(s *managertest.Site, pair pki.Pair) visitor {
	return visit(s, withPair(adminConfig(s, s.First), pair))
}

func renewalFor(m *managertest.Machine, key pki.Key) string {
	body, _ := json.Marshal(protocol.Renewal{PublicKey: key.PublicPEM(), Hardware: m.Hardware()})
	return string(body)
}

// issuedBy sends a join or a renewal by hand.
func issuedBy(v visitor, path, body string, key pki.Key) heldKey {
	v.site.T.Helper()
	var issued protocol.Joined
	v.site.Must(json.Unmarshal([]byte(v.expect(http.StatusOK, "POST", path, body)), &issued))
	return heldKey{Pair: pki.Pair{Certificate: issued.Certificate, Key: key.PEM()}, Authority: issued.Authority}
}

// fetchNextKey renews a machine's key, and does not use the new one.
func fetchNextKey(s *managertest.Site, m *managertest.Machine) heldKey {
	key := pki.NewKey()
	return issuedBy(visitWithKey(s, keyHeldBy(s, m).Pair), protocol.RenewPath, renewalFor(m, key), key)
}

// joinAsRelease enrols a machine as an agent does that cannot renew.
func joinAsRelease(s *managertest.Site, m *managertest.Machine) heldKey {
	key := pki.NewKey()
	body, _ := json.Marshal(protocol.Join{Token: s.Token, Name: m.Config.Name, PublicKey: key.PublicPEM(), Hardware: m.Hardware()})
	held := issuedBy(visitWithToken(s, s.First, ""), protocol.JoinPath, string(body), key)
	giveKey(s, m, held, nil)
	return held
}

// awaitKeyInUse waits until the store has the key on a machine's disk, which is not old, and its agent answers.
func awaitKeyInUse(s *managertest.Site, m *managertest.Machine, old heldKey) (held heldKey) {
	s.T.Helper()
	s.Eventually(m.Config.Name+" uses a new key", func() error {
		held = keyHeldBy(s, m)
		identity := record.Identities.Get(s.Records(), m.Config.Name)
		if held.Key == old.Key || !identity.HasKey(pki.Fingerprint(pki.ParseBundle(held.Certificate)[0])) {
			return fmt.Errorf("the store has %+v", identity)
		}
		_, err := s.CheckHost(s.T.Context(), m.Config.Name)
		return err
	})
	return held
}

func wantKeyEnded(s *managertest.Site, m *managertest.Machine, ended ...heldKey) {
	s.T.Helper()
	for _, held := range ended {
		thief := visitWithKey(s, held.Pair)
		thief.expect(http.StatusUnauthorized, "GET", protocol.EnrolledPath, "")
		thief.expect(http.StatusUnauthorized, "POST", protocol.RenewPath, renewalFor(m, pki.NewKey()))
	}
}

func enrolAgain(s *managertest.Site, m *managertest.Machine) error {
	token, err := s.CreateToken(s.T.Context(), api.TokenRequest{Host: m.Config.Name})
	s.Must(err)
	config := m.Config
	config.Token = token.Token
	_, err = agent.Join(s.T.Context(), config)
	return err
}

// restartAgent spares a test the long wait of an agent that was turned away.
func restartAgent(m *managertest.Machine) {
	m.StopAgent()
	m.Start()
}

func lifeOf(held heldKey) time.Duration { return pki.Lifetime(pki.ParseBundle(held.Certificate)[0]) }

func TestAgentsRenewWithNewKeys(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m := s.AddHosts(1)["h1"]
	if life := lifeOf(keyHeldBy(s, m)); life != 30*24*time.Hour {
		t.Errorf("an agent's certificate lasts %s", life)
	}

	t.Log("a certificate falls due, and somebody with a copy has fetched its successor")
	m.StopAgent()
	due, spare := ageKey(s, m, 21*24*time.Hour, 30*24*time.Hour), fetchNextKey(s, m)
	m.Start()
	awaitKeyInUse(s, m, due)
	wantKeyEnded(s, m, due, spare)

	t.Log("the host was off for a year")
	m.StopAgent()
	expired := ageKey(s, m, pki.Year, 30*24*time.Hour)
	returning := visitWithKey(s, expired.Pair)
	for _, path := range []string{protocol.EnrolledPath, protocol.StreamPath, protocol.JumpHostsPath, protocol.FilesPath + "sha256:" + strings.Repeat("0", 64)} {
		returning.expect(http.StatusUnauthorized, "GET", path, "")
	}
	returning.expect(http.StatusConflict, "POST", protocol.RenewPath, renewalFor(s.NewMachine("copy"), pki.NewKey()))
	returning.expect(http.StatusBadRequest, "POST", protocol.RenewPath, strings.Replace(renewalFor(m, pki.NewKey()), "BEGIN", "", 1))
	m.Start()
	held := awaitKeyInUse(s, m, expired)

	t.Log("a serial counts only under the site's signature")
	forger, err := pki.NewAuthority("muster", time.Now()).Authority()
	s.Must(err)
	forged, err := forger.Issue(pki.Profile{Name: "h1", Groups: []string{"muster:agents", "muster:serial:999999999.1"}, Client: true, Lifetime: time.Hour}, time.Now())
	s.Must(err)
	wantKeyEnded(s, m, heldKey{Pair: forged})

	t.Log("the agent crashed after it had saved a key, and before it used it")
	m.StopAgent()
	giveKey(s, m, fetchNextKey(s, m), &held.Pair)
	m.Start()
	awaitKeyInUse(s, m, held)
	wantKeyEnded(s, m, held)
}

func TestAgentsKeepLongCertificatesUntilTheyAndTheManagersCanRenew(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	m, released := s.AddHosts(1)["h1"], s.NewMachine("released")
	first := keyHeldBy(s, m)
	visitWithKey(s, first.Pair).expect(http.StatusConflict, "POST", protocol.RenewPath, renewalFor(m, pki.NewKey()))
	_, rotateErr := s.RotateSiteCA(t.Context(), api.SiteRotationRequest{})
	_, revokeErr := s.RevokeAdminCertificates(t.Context(), api.SiteRotationRequest{})
	for _, err := range []error{rotateErr, revokeErr, s.RevokeEnvoyCertificates(t.Context()), s.RevokeHost(t.Context(), "h1")} {
		wantError(t, err, "needs format 2")
	}

	s.RaiseFormat()
	renewed, old := awaitKeyInUse(s, m, first), joinAsRelease(s, released)
	if lifeOf(first) < 9*pki.Year || lifeOf(old) < 9*pki.Year || lifeOf(renewed) > 30*24*time.Hour {
		t.Errorf("the certificates last %s in format 1, %s for an old agent and %s after a renewal", lifeOf(first), lifeOf(old), lifeOf(renewed))
	}
	visitWithKey(s, old.Pair).expect(http.StatusOK, "GET", protocol.EnrolledPath, "")
	released.Start()
	awaitKeyInUse(s, released, old)
	wantKeyEnded(s, released, old)
}

func TestARevokedHostKeepsItsPlaceAndStaysRevokedAfterARestore(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(3)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	plane, worker, idle := machines["h1"], machines["h2"], machines["h3"]
	claim, running := s.AwaitPhase("h2", api.HostClaimed).Status.Claim.UID, worker.Running()
	stolen, spare, stolenIdle, saved := keyHeldBy(s, worker), fetchNextKey(s, worker), keyHeldBy(s, idle), backUpSite(s)

	wantError(t, s.RevokeHost(t.Context(), "h9"), "muster get hosts")
	s.Must(errors.Join(s.RevokeHost(t.Context(), "h2"), s.RevokeHost(t.Context(), "h3")))
	revokedAt := s.Records().Revision()
	wantKeyEnded(s, worker, stolen, spare)
	s.AwaitHost("h2", "has lost its stream", func(host *api.Host) bool { return !managertest.IsConnected(host) })
	_, err := agent.Join(t.Context(), worker.Config)
	wantError(t, err, "muster token create --host h2")
	reinstalled := s.NewMachine("h2")
	wantError(t, enrolAgain(s, reinstalled), "muster host forget h2")
	s.Must(enrolAgain(s, idle))
	restartAgent(idle)
	awaitKeyInUse(s, idle, stolenIdle)

	t.Log("the restored store has both stolen keys, and an older one of the control plane")
	plane.StopAgent()
	due := ageKey(s, plane, 21*24*time.Hour, 30*24*time.Hour)
	plane.Start()
	awaitKeyInUse(s, plane, due)
	s.Eventually("the control plane has a seal from after the revocation", func() error {
		var seal protocol.Escrow
		content, err := os.ReadFile(filepath.Join(plane.Config.DataDir, "escrow.json"))
		if err = errors.Join(err, json.Unmarshal(content, &seal)); err == nil && seal.Revision < revokedAt {
			err = fmt.Errorf("it is from revision %d", seal.Revision)
		}
		return err
	})
	restoreSiteFrom(s, saved)
	awaitKeyInUse(s, plane, due)
	awaitKeyInUse(s, idle, stolenIdle)
	wantKeyEnded(s, idle, stolenIdle)
	awaitRevoked(s, "h2")
	_, err = s.ResumeRestore(t.Context())
	s.Must(err)
	wantKeyEnded(s, worker, stolen, spare)

	s.Must(enrolAgain(s, worker))
	restartAgent(worker)
	awaitKeyInUse(s, worker, stolen)
	wantKeyEnded(s, worker, stolen, spare)
	s.AwaitReason("shop", api.ReasonReady)
	if host := s.AwaitPhase("h2", api.HostClaimed); host.Status.Claim.UID != claim || worker.Running() != running {
		t.Errorf("the host had claim %s and ran %q; now it has %s and runs %q", claim, running, host.Status.Claim.UID, worker.Running())
	}
}
