package manager_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/gateway/frontdoor"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/membership/joining"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func awaitSiteCA(s *managertest.Site, step api.SiteCAStep, words ...string) (waits string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("the rotation is at %q, and says %q", step, words), func() error {
		ca, err := s.SiteCA(s.T.Context())
		waits = strings.Join(ca.WaitingFor, "; ")
		if err == nil && (ca.Step != step || len(ca.WaitingFor) != len(words) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(waits, word) })) {
			err = fmt.Errorf("it is at %q: %s", ca.Step, waits)
		}
		return err
	})
	return waits
}

// startRotation returns the administrator's kubeconfig from before it.
func startRotation(s *managertest.Site) *rest.Config {
	s.T.Helper()
	before := adminConfig(s, s.First)
	_, err := s.RotateSiteCA(s.T.Context(), api.SiteRotationRequest{})
	s.Must(err)
	awaitNewKubeconfig(s, s.First, before)
	return before
}

// sealedSite returns the site's record as the backend has it.
func sealedSite(s *managertest.Site) []byte {
	image, err := store.Export(s.T.Context(), s.Backend.Client())
	s.Must(err)
	return image.Records["sites/"+record.SiteName]
}

// keysHolding returns the backend's keys whose values contain these bytes.
func keysHolding(s *managertest.Site, content []byte) []string {
	backend := s.Backend.Client()
	keys, err := backend.Keys(s.T.Context(), "")
	s.Must(err)
	return slices.DeleteFunc(keys, func(key string) bool {
		entry, err := backend.Get(s.T.Context(), key)
		s.Must(err)
		return !bytes.Contains(entry.Value, content)
	})
}

func TestTheSitesCAIsReplacedWhileEverythingWorks(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines, released := s.AddHosts(2), s.NewMachine("released")
	on, off := machines["h1"], machines["h2"]
	onKey, offKey, releasedKey := keyHeldBy(s, on), keyHeldBy(s, off), joinAsRelease(s, released)
	// The host that is off has saved a key which the managers have never seen.
	off.Kill()
	giveKey(s, off, fetchNextKey(s, off), &offKey.Pair)
	m2 := s.AddManager("m2")
	door, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	t.Cleanup(testenv.Background(func(ctx context.Context) {
		frontdoor.Run(ctx, frontdoor.Config{Listener: door, Servers: []string{s.Address}, Log: slog.New(slog.DiscardHandler)})
	}))
	user := rest.AnonymousClientConfig(adminConfig(s, s.First))
	user.Host, user.BearerToken, user.Dial = "https://"+door.Addr().String(), tokenFor(s, api.RoleAdmin, "").Token, (&net.Dialer{}).DialContext
	visit(s, user).expect(http.StatusOK, "GET", hostsPath, "")
	managerToken, err := s.CreateManagerToken(t.Context(), metav1.Duration{})
	s.Must(err)
	leaked, series, envoy := record.Sites.Get(s.Records(), record.SiteName).Authority, backup.SeriesOf(s.Records()), envoyTLS(s)
	_, err = m2.CheckHost(t.Context(), "h1")
	s.Must(err)

	sealed := sealedSite(s)
	if keys := keysHolding(s, sealed); len(keys) < 2 {
		t.Fatalf("the key should be in its record and in the log, and is in %v", keys)
	}

	oldDoor := visitWithToken(s, s.First, "").open("GET", protocol.ManagersPath, "")
	_, err = s.RotateSiteCA(t.Context(), api.SiteRotationRequest{})
	wantError(t, err, "too old to follow")
	s.Must(oldDoor.Body.Close())
	old, second, key := adminConfig(s, s.First), adminConfig(s, m2), pki.NewKey()
	var started api.SiteRotation
	s.Eventually("the rotation starts", func() error {
		started, err = s.RotateSiteCA(t.Context(), api.SiteRotationRequest{PublicKey: key.PublicPEM()})
		return err
	})
	if stored, _ := json.Marshal(record.Sites.Get(s.Records(), record.SiteName)); bytes.Contains(stored, []byte(strings.Split(leaked.Key, "\n")[1])) {
		t.Error("the store still has the old key")
	}
	again, err := s.RotateSiteCA(t.Context(), api.SiteRotationRequest{PublicKey: pki.NewKey().PublicPEM()})
	if err != nil || again.Authority != started.Authority || again.Certificate != "" {
		t.Errorf("asking again gave %+v, %v", again, err)
	}
	wantError(t, s.FinishSiteCA(t.Context(), false), "finishing would end it")
	awaitNewKubeconfig(s, m2, second)

	t.Log("the leader dies, and the rotation goes on")
	s.First.Kill()
	s.StartManager()
	awaitKeyInUse(s, on, onKey)
	s.AwaitHost("h2", "is silent", func(host *api.Host) bool { return !managertest.IsConnected(host) })
	awaitSiteCA(s, api.SiteCAReissuing, "the silent hosts released,")
	visitWithKey(s, releasedKey.Pair).expect(http.StatusOK, "GET", protocol.EnrolledPath, "")
	watch := openWatch(visit(s, old))
	_, stopEnvoy, err := openEnvoy(s, m2.Address, envoy)
	s.Must(err)
	forger, err := leaked.Authority()
	s.Must(err)
	forged, err := forger.Issue(pki.Profile{Name: "h1", Groups: []string{"muster:agents", "muster:serial:999999999.1"}, Client: true, Lifetime: time.Hour}, time.Now())
	s.Must(err)
	wantKeyEnded(s, on, heldKey{Pair: forged})

	released.Start()
	awaitSiteCA(s, api.SiteCAWaitingForClients, "the Envoys at 127.0.0.1", "--finish")
	s.Must(s.FinishSiteCA(t.Context(), false))
	awaitSiteCA(s, api.SiteCAWaitingForClients, "the Envoys at 127.0.0.1")
	stream, _, err := openEnvoy(s, s.Address, envoyTLS(s))
	s.Must(err)
	stopEnvoy()
	awaitSiteCA(s, "")

	t.Log("the old CA opens nothing")
	if keys := keysHolding(s, sealed); len(keys) > 0 {
		t.Errorf("the old key is still in %v", keys)
	}
	awaitEnded(s, "the old certificate's watch", watch)
	visit(s, old).expect(http.StatusUnauthorized, "GET", hostsPath, "")
	visitSignedBy(s, leaked, "muster:admins").expect(http.StatusUnauthorized, "GET", hostsPath, "")
	visitSignedBy(s, leaked, "muster:managers").expect(http.StatusUnauthorized, "POST", api.ActionPrefix+"/peer/old-envoys", "")
	visitWithKey(s, offKey.Pair).expect(http.StatusUnauthorized, "GET", protocol.EnrolledPath, "")
	_, _, err = openEnvoy(s, s.Address, envoy)
	wantError(t, err, "Unauthenticated")
	visit(s, withPair(old, pki.Pair{Certificate: started.Certificate, Key: key.PEM()})).expect(http.StatusOK, "GET", hostsPath, "")
	if stream.Err() != nil {
		t.Error("the stream of an Envoy with a new certificate has ended")
	}

	t.Log("after another rotation, all that knows only the first CA still works")
	startRotation(s)
	s.Must(s.FinishSiteCA(t.Context(), true))
	off.Start()
	late := s.NewMachine("late")
	s.Must(join(t, late, "late", s.Token))
	ca, err := s.SiteCA(t.Context())
	s.Must(err)
	for name, m := range map[string]*managertest.Machine{"h1": on, "h2": off, "released": released, "late": late} {
		s.Eventually(name+" trusts only the new CA", func() error {
			if keyHeldBy(s, m).Authority != ca.Certificate {
				return errors.New("it trusts another")
			}
			return nil
		})
	}
	awaitKeyInUse(s, off, offKey)
	visit(s, user).expect(http.StatusOK, "GET", hostsPath, "")
	// A jump host speaks as its host. This one is admitted, and then refused for having no cluster.
	_, err = agent.JumpManager{DataDir: off.Config.DataDir, Log: slog.New(slog.DiscardHandler)}.Hosts(t.Context())
	wantError(t, err, "jump host")
	_, err = joining.Ask(t.Context(), []string{"https://" + s.Address}, joining.Request{Token: managerToken.Token, Name: "m3"}, slog.New(slog.DiscardHandler))
	s.Must(err)
	awaitKeyInUse(s, on, onKey)
	_, err = visit(s, atManager(adminConfig(s, s.First), m2)).CheckHost(t.Context(), "h1")
	s.Must(err)
	if now := backup.SeriesOf(s.Records()); now != series {
		t.Errorf("the site's backups and seals were those of %s, and are those of %s", series, now)
	}
}

func TestRestoringASiteFromBeforeAndFromDuringARotation(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m := s.AddHosts(1)["h1"]
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	first, running, before := keyHeldBy(s, m), m.Running(), backUpSite(s)
	leaked := record.Sites.Get(s.Records(), record.SiteName).Authority
	startRotation(s)
	during := backUpSite(s)
	second := awaitKeyInUse(s, m, first)
	kept, err := backup.Dir(filepath.Join(s.First.Dir, backup.DirName)).List()
	if began := record.SiteRotationOf(s.Records()).Revision; err != nil || kept.Newest().Revision < began {
		t.Errorf("an agent forgot the old CA while the newest backup was %+v, from before revision %d (%v)", kept.Newest(), began, err)
	}
	s.Must(s.FinishSiteCA(t.Context(), false))
	awaitSiteCA(s, "")

	restoreSiteFrom(s, during)
	awaitKeyInUse(s, m, first)
	awaitSiteCA(s, "")
	visitSignedBy(s, leaked, "muster:managers").expect(http.StatusUnauthorized, "POST", api.ActionPrefix+"/peer/old-envoys", "")

	t.Log("the agent does not trust a manager that has only the old CA, until it is enrolled again")
	restoreSiteFrom(s, before)
	_, err = s.RotateSiteCA(t.Context(), api.SiteRotationRequest{})
	wantError(t, err, "muster restore resume")
	tokenless := m.Config
	tokenless.Token = ""
	_, err = agent.Join(t.Context(), tokenless)
	wantError(t, err, "unknown authority")
	s.Must(enrolAgain(s, m))
	awaitKeyInUse(s, m, second)
	_, err = s.ResumeRestore(t.Context())
	s.Must(err)
	if s.AwaitReason("shop", api.ReasonReady); m.Running() != running {
		t.Errorf("the host ran %q, and runs %q", running, m.Running())
	}
}
