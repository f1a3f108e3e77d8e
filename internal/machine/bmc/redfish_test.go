package bmc

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/testenv"
)

const password = "hunter2"

func TestMain(m *testing.M) { testenv.Main(m) }

func targetAt(t *testing.T, text string) Target {
	t.Helper()
	address, err := bmcaddr.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return Target{Address: address, Username: "admin", Password: password}
}

func serve(t *testing.T, handler http.Handler) Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return targetAt(t, "redfish+"+server.URL)
}

func emulate(t *testing.T, config bmcsim.Config) *bmcsim.BMC {
	config.Username, config.Password = "admin", password
	emulator := bmcsim.New(config)
	t.Cleanup(emulator.Close)
	return emulator
}

func expectFault(t *testing.T, target Target, reason, words string) {
	t.Helper()
	_, err := New(target).State(t.Context())
	if fault, ok := errors.AsType[*Error](err); !ok || fault.Reason != reason || !strings.Contains(fault.Message, words) || strings.Contains(fault.Message, target.Password) {
		t.Errorf("got %#v, want %s with %q and no password", err, reason, words)
	}
}

// switchOnAndOff needs a machine that is off.
func switchOnAndOff(t *testing.T, client *Client, isOn func() bool) {
	t.Helper()
	for i, want := range []api.PowerState{api.PowerOn, api.PowerOn, api.PowerOff} {
		if switched, err := client.Set(t.Context(), want); err != nil || switched != (i != 1) || isOn() != (want == api.PowerOn) {
			t.Fatalf("step %d to %s: switched %v, on %v, %v", i, want, switched, isOn(), err)
		}
		if state, err := client.State(t.Context()); state != want {
			t.Fatalf("read %q, %v; want %s", state, err, want)
		}
	}
}

func TestRedfishSwitchesAndLeavesNoSession(t *testing.T) {
	for _, sessionsOnly := range []bool{false, true} {
		machine := &bmcsim.Switch{}
		emulator := emulate(t, bmcsim.Config{Power: machine, Delay: 30 * time.Millisecond, SessionsOnly: sessionsOnly})
		client := New(serve(t, emulator))
		switchOnAndOff(t, client, machine.IsOn)
		for range 1000 {
			if _, err := client.State(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if emulator.Sessions() != 0 {
			t.Errorf("%d sessions are left", emulator.Sessions())
		}
	}
}

func TestCallThatIsCutOffLeavesNoSession(t *testing.T) {
	emulator := emulate(t, bmcsim.Config{Power: &bmcsim.Switch{}, Delay: time.Hour, SessionsOnly: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := New(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if emulator.ServeHTTP(w, r); strings.HasSuffix(r.URL.Path, ".Reset") {
			cancel()
		}
	}))).Set(ctx, api.PowerOn)
	if err == nil || !strings.Contains(err.Error(), "did not report On") || emulator.Sessions() != 0 {
		t.Errorf("%v, with %d sessions", err, emulator.Sessions())
	}
}

func TestTrust(t *testing.T) {
	server := httptest.NewUnstartedServer(emulate(t, bmcsim.Config{Power: &bmcsim.Switch{}}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	fingerprint := fmt.Sprintf("sha256:%x", sha256.Sum256(server.Certificate().Raw))
	plain := targetAt(t, server.URL)
	pinned, mispinned, vouched, insecure := plain, plain, plain, plain
	pinned.Fingerprint, mispinned.Fingerprint, insecure.Insecure = fingerprint, "sha256:00", true
	vouched.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	expectFault(t, plain, api.ReasonBMCUntrusted, fingerprint)
	expectFault(t, mispinned, api.ReasonBMCUntrusted, fingerprint)
	for i, target := range []Target{pinned, vouched, insecure} {
		if state, err := New(target).State(t.Context()); state != api.PowerOff {
			t.Errorf("target %d: %v", i, err)
		}
	}
}

// canned serves documents by path, and keeps the body of the last POST.
type canned struct {
	documents map[string]string
	posted    atomic.Value
}

func (c *canned) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	document, found := c.documents[r.URL.Path]
	switch body, _ := io.ReadAll(r.Body); {
	case r.Method == http.MethodPost:
		c.posted.Store(r.URL.Path + " " + string(body))
	case r.URL.Path == "/redfish/v1/":
		fmt.Fprint(w, `{"Systems": {"@odata.id": "/machines"}}`)
	case !found:
		http.NotFound(w, r)
	case c.posted.Load() != nil:
		fmt.Fprint(w, strings.Replace(document, `"Off"`, `"On"`, 1))
	default:
		fmt.Fprint(w, document)
	}
}

func TestLinksAndAdvertisedResetsAreFollowed(t *testing.T) {
	for _, advert := range []string{`"ResetType@Redfish.AllowableValues": ["Nmi", "ForceOn"]`, `"@Redfish.ActionInfo": "/info"`} {
		service := &canned{documents: map[string]string{
			"/machines":   `{"Members": [{"@odata.id": "/machines/x"}]}`,
			"/machines/x": `{"PowerState": "Off", "MemorySummary": "odd", "Actions": {"#ComputerSystem.Reset": {"target": "/kick", ` + advert + `}}}`,
			"/info":       `{"Parameters": [{"Name": "ResetType", "AllowableValues": ["ForceOn"]}]}`,
		}}
		if _, err := New(serve(t, service)).Set(t.Context(), api.PowerOn); err != nil || service.posted.Load() != `/kick {"ResetType":"ForceOn"}` {
			t.Errorf("%v after %v", err, service.posted.Load())
		}
	}
}

func TestRedfishFaults(t *testing.T) {
	var refusals atomic.Int32
	emulator := emulate(t, bmcsim.Config{Power: &bmcsim.Switch{}})
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if emulator.ServeHTTP(w, r); w.Header().Get("WWW-Authenticate") != "" {
			refusals.Add(1)
		}
	}))
	wrongPath, wrongScheme, wrongPassword := target, target, target
	wrongPath.Address.System, wrongScheme.Address.PlainHTTP, wrongPassword.Password = "/nothing", false, "guess"
	expectFault(t, wrongPath, api.ReasonBMCFailed, "correct the path")
	expectFault(t, wrongScheme, api.ReasonBMCFailed, "redfish+http://")
	if expectFault(t, wrongPassword, api.ReasonBadCredentials, "refused"); refusals.Load() != 1 {
		t.Errorf("the wrong password was sent %d times", refusals.Load())
	}

	two := &canned{documents: map[string]string{"/machines": `{"Members": [{"@odata.id": "/a"}, {"@odata.id": "/b"}]}`}}
	expectFault(t, serve(t, two), api.ReasonBMCFailed, "/a /b")
	expectFault(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, password, http.StatusInternalServerError)
	})), api.ReasonBMCFailed, "500")
	otherName := fmt.Sprintf("http://localhost:%d/redfish/v1/", target.Address.Port)
	expectFault(t, serve(t, http.RedirectHandler(otherName, http.StatusFound)), api.ReasonBMCFailed, "another server")

	closed := httptest.NewServer(emulator)
	closed.Close()
	expectFault(t, targetAt(t, closed.URL), api.ReasonBMCUnreachable, "connection refused")
}

func TestABMCWithOnlyRSAKeyExchange(t *testing.T) {
	server := httptest.NewUnstartedServer(emulate(t, bmcsim.Config{Power: &bmcsim.Switch{}}))
	server.TLS = &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384}}
	server.StartTLS()
	defer server.Close()
	target := targetAt(t, server.URL)
	target.Fingerprint = fmt.Sprintf("sha256:%x", sha256.Sum256(server.Certificate().Raw))
	if state, err := New(target).State(t.Context()); state != api.PowerOff {
		t.Error(err)
	}
}
