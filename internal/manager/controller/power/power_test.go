package power

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site has the host h1, which is off, with an emulated BMC.
type site struct {
	*testing.T
	records  *store.Store
	machine  bmcsim.Switch
	address  string
	refusals atomic.Int32
	// broken makes the BMC fail every request.
	broken atomic.Bool
}

func newSite(t *testing.T) *site {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: bytes.Repeat([]byte{1}, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(records.Close)
	s := &site{T: t, records: records}
	emulator := bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: &s.machine})
	t.Cleanup(emulator.Close)
	s.address = s.serve(func(w http.ResponseWriter, r *http.Request) {
		if s.broken.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		} else if emulator.ServeHTTP(w, r); w.Header().Get("WWW-Authenticate") != "" {
			s.refusals.Add(1)
		}
	})
	s.setPassword("secret")
	s.addHost("h1", s.address)
	return s
}

func (s *site) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

func (s *site) run() (stop func()) {
	ctx, stop := context.WithCancel(s.Context())
	go controller.NewGroup(s.records, slog.New(slog.DiscardHandler), controller.NewLoop(New(s.records), controller.Everything{})).Run(ctx)
	return stop
}

func (s *site) update(change func(*store.Tx) error) {
	s.Helper()
	if err := s.records.Update(s.Context(), change); err != nil {
		s.Fatal(err)
	}
}

func (s *site) setPassword(password string) {
	s.update(func(tx *store.Tx) error {
		return record.Secrets.Put(tx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "bmc"},
			Data:       map[string][]byte{"username": []byte("admin"), "password": []byte(password)},
		})
	})
}

func (s *site) addHost(name, address string) {
	s.update(func(tx *store.Tx) error {
		return record.Hosts.Put(tx, &api.Host{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       api.HostSpec{BMC: &api.BMC{Address: address, Credentials: api.SecretRef{Name: "bmc"}}},
		})
	})
}

func (s *site) edit(change func(*api.Host)) {
	s.update(func(tx *store.Tx) error {
		host := record.Hosts.Get(tx, "h1").DeepCopy()
		change(host)
		return record.Hosts.Put(tx, host)
	})
}

func (s *site) claim(uid string) {
	s.edit(func(h *api.Host) { h.Status.Phase, h.Status.Claim = api.HostClaimed, &api.HostClaim{UID: uid} })
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	testenv.Until(s.T, what, done)
}

func (s *site) awaitStatus(reason string, power api.PowerState) {
	s.Helper()
	s.await(fmt.Sprintf("reason %q and power %q", reason, power), func() bool {
		status := record.Hosts.Get(s.records.Snapshot(), "h1").Status
		condition := meta.FindStatusCondition(status.Conditions, api.HostBMCReady)
		return status.Power == power && (condition == nil && reason == "" || condition != nil && condition.Reason == reason)
	})
}

func (s *site) do(action api.PowerAction, want api.PowerState, boots int) {
	s.Helper()
	if state, err := Do(s.Context(), s.records, "h1", api.PowerRequest{Action: action}); state != want || s.machine.IsOn() != (want == api.PowerOn) || s.machine.Boots() != boots {
		s.Fatalf("%s: %q, %v after %d boots; want %s after %d", action, state, err, s.machine.Boots(), want, boots)
	}
}

func (s *site) refused(host string, action api.PowerAction, words string) {
	s.Helper()
	if _, err := Do(s.Context(), s.records, host, api.PowerRequest{Action: action}); err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("%s %s: got %v, want %q", action, host, err, words)
	}
}

func TestActions(t *testing.T) {
	s := newSite(t)
	s.run()
	s.awaitStatus(api.ReasonReady, api.PowerOff)
	s.do(api.PowerActionOn, api.PowerOn, 1)
	s.awaitStatus(api.ReasonReady, api.PowerOn)
	version := record.Hosts.Get(s.records.Snapshot(), "h1").ResourceVersion
	s.do(api.PowerActionStatus, api.PowerOn, 1)
	if record.Hosts.Get(s.records.Snapshot(), "h1").ResourceVersion != version {
		t.Error("a read that found nothing new wrote the Host")
	}
	s.do(api.PowerActionCycle, api.PowerOn, 2)
	s.do(api.PowerActionOff, api.PowerOff, 2)
	s.refused("h1", "melt", "must be one of")
	s.refused("h9", api.PowerActionOn, "no host")
	s.edit(func(h *api.Host) { h.Spec.BMC = nil })
	s.awaitStatus("", "")
	s.refused("h1", api.PowerActionOn, "no BMC")
}

func TestClaimPowersOnOnce(t *testing.T) {
	s := newSite(t)
	stop := s.run()
	s.claim("first")
	s.awaitStatus(api.ReasonReady, api.PowerOn)
	s.do(api.PowerActionOff, api.PowerOff, 1)
	stop()
	s.run()
	s.do(api.PowerActionStatus, api.PowerOff, 1)
	s.do(api.PowerActionStatus, api.PowerOff, 1)

	s.broken.Store(true)
	s.claim("second")
	s.awaitStatus(api.ReasonBMCFailed, "")
	s.broken.Store(false)
	s.awaitStatus(api.ReasonReady, api.PowerOn)
}

func TestStaleOrdersAreDropped(t *testing.T) {
	s := newSite(t)
	s.update(func(tx *store.Tx) error {
		return record.Powers.Put(tx, &record.Power{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Orders: []record.PowerOrder{
			{ID: "late", Action: api.PowerActionOn, BMC: s.address, Deadline: time.Now().Add(-time.Second)},
			{ID: "moved", Action: api.PowerActionOn, BMC: "elsewhere", Deadline: time.Now().Add(time.Hour)},
		}})
	})
	s.run()
	s.do(api.PowerActionStatus, api.PowerOff, 0)
	for _, id := range []string{"late", "moved"} {
		if order := findOrder(powerOf(s.records.Snapshot(), "h1"), id); !strings.Contains(order.Failure, "dropped") {
			t.Errorf("%+v", order)
		}
	}
}

func TestWrongPasswordIsSentOnce(t *testing.T) {
	s := newSite(t)
	s.setPassword("wrong")
	s.claim("first")
	s.run()
	s.awaitStatus(api.ReasonBadCredentials, "")
	for range 5 {
		s.refused("h1", api.PowerActionStatus, "refused the user name or password")
	}
	if s.refusals.Load() != 1 {
		t.Errorf("the BMC refused %d logins", s.refusals.Load())
	}
	s.setPassword("secret")
	s.awaitStatus(api.ReasonReady, api.PowerOn)
}

func TestHungBMCsDelayNoOther(t *testing.T) {
	const count = 200
	s := newSite(t)
	var hanging atomic.Int32
	address := s.serve(func(_ http.ResponseWriter, r *http.Request) {
		hanging.Add(1)
		<-r.Context().Done()
		hanging.Add(-1)
	})
	for i := range count {
		s.addHost(fmt.Sprint("dead", i), address)
	}
	s.run()
	s.await("every dead BMC to be called", func() bool { return hanging.Load() == count })
	s.do(api.PowerActionOn, api.PowerOn, 1)
	if hanging.Load() != count {
		t.Error("the action waited for a dead BMC")
	}
}
