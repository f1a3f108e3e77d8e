package bmcsim

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func start(t *testing.T, config Config) *BMC {
	config.Username, config.Password = "admin", "secret"
	bmc := New(config)
	t.Cleanup(bmc.Close)
	return bmc
}

func call(bmc *BMC, password, method, path, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.SetBasicAuth("admin", password)
	response := httptest.NewRecorder()
	bmc.ServeHTTP(response, request)
	return response
}

func TestRedfishtoolPowersTheMachine(t *testing.T) {
	testenv.Need(t, "redfishtool")
	for _, auth := range []string{"Basic", "Session"} {
		t.Run(auth, func(t *testing.T) {
			machine := &Switch{}
			bmc := start(t, Config{Power: machine})
			server := httptest.NewTLSServer(bmc)
			defer server.Close()
			redfishtool := func(args ...string) string {
				t.Helper()
				common := []string{"-r", server.Listener.Addr().String(), "-S", "Always", "-A", auth, "-u", "admin", "-p", "secret", "Systems", "-1"}
				out, err := exec.Command(testenv.Tool(t, "redfishtool"), append(common, args...)...).CombinedOutput()
				if err != nil {
					t.Fatalf("redfishtool %v: %v\n%s", args, err, out)
				}
				return string(out)
			}

			redfishtool("reset", "On")
			for deadline := time.Now().Add(time.Minute); !strings.Contains(redfishtool("get"), `"PowerState": "On"`); {
				if time.Now().After(deadline) {
					t.Fatal("the system never came on")
				}
			}
			if machine.Boots() != 1 || bmc.Sessions() != 0 {
				t.Errorf("%d boots and %d sessions, want 1 and 0", machine.Boots(), bmc.Sessions())
			}
		})
	}
}

func TestResetIsAcceptedAndThenApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := &Switch{}
		bmc := start(t, Config{Power: machine, Delay: time.Second})
		for _, step := range []struct {
			reset string
			on    bool
			boots int
		}{{"On", true, 1}, {"On", true, 1}, {"ForceRestart", true, 2}, {"ForceOff", false, 2}} {
			before := machine.IsOn()
			response := call(bmc, "secret", http.MethodPost, resetPath, `{"ResetType":"`+step.reset+`"}`)
			synctest.Wait()
			if response.Code != http.StatusNoContent || machine.IsOn() != before {
				t.Fatalf("%s: status %d, on %v before the delay had passed", step.reset, response.Code, machine.IsOn())
			}
			time.Sleep(2 * time.Second)
			if machine.IsOn() != step.on || machine.Boots() != step.boots {
				t.Fatalf("after %+v: on %v with %d boots", step, machine.IsOn(), machine.Boots())
			}
		}
	})
}

type brokenSupply struct{ Switch }

func (*brokenSupply) PowerOn() error { return errors.New("no supply") }

func TestFailedResetShowsInHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bmc := start(t, Config{Power: &brokenSupply{}})
		call(bmc, "secret", http.MethodPost, resetPath, `{"ResetType":"On"}`)
		time.Sleep(time.Second)
		if body := call(bmc, "secret", http.MethodGet, SystemPath, "").Body.String(); !strings.Contains(body, "Critical") || !strings.Contains(body, "no supply") {
			t.Error(body)
		}
	})
}

func TestRefusals(t *testing.T) {
	bmc := start(t, Config{Power: &Switch{}})
	for _, c := range []struct {
		password, method, path, body string
		want                         int
	}{
		{"wrong", http.MethodGet, rootPath + "/", "", http.StatusOK},
		{"wrong", http.MethodGet, SystemPath, "", http.StatusUnauthorized},
		{"wrong", http.MethodPost, resetPath, `{"ResetType":"On"}`, http.StatusUnauthorized},
		{"", http.MethodPost, sessionsPath, `{"UserName":"admin","Password":"wrong"}`, http.StatusUnauthorized},
		{"secret", http.MethodPost, resetPath, `{"ResetType":"Nmi"}`, http.StatusBadRequest},
		{"secret", http.MethodPost, resetPath, `{`, http.StatusBadRequest},
		{"secret", http.MethodDelete, sessionsPath + "/9", "", http.StatusNotFound},
	} {
		if got := call(bmc, c.password, c.method, c.path, c.body).Code; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestSessionsAreLimitedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bmc := start(t, Config{Power: &Switch{}, MaxSessions: 1})
		expectLogin := func(want int) {
			t.Helper()
			if got := call(bmc, "", http.MethodPost, sessionsPath, `{"UserName":"admin","Password":"secret"}`).Code; got != want {
				t.Fatalf("login gave %d, want %d", got, want)
			}
		}
		expectLogin(http.StatusCreated)
		expectLogin(http.StatusServiceUnavailable)
		time.Sleep(sessionTimeout + time.Second)
		expectLogin(http.StatusCreated)
	})
}
