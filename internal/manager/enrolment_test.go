package manager_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("wanted an error with %q, got %v", words, err)
	}
}

func join(t *testing.T, m *managertest.Machine, name, token string) error {
	m.Config.Name, m.Config.Token = name, token
	_, err := agent.Join(t.Context(), m.Config)
	return err
}

func TestTokens(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	token := func(request api.TokenRequest) string {
		made, err := s.CreateToken(t.Context(), request)
		s.Must(err)
		return made.Token
	}
	parsed, _ := protocol.ParseToken(s.Token)
	wrongSecret, wrongSite := parsed, parsed
	wrongSecret.Secret, wrongSite.Authority = strings.Repeat("a", 26), strings.Repeat("0", 64)
	wantError(t, join(t, s.NewMachine("a"), "a", wrongSecret.Text()), "unknown")
	wantError(t, join(t, s.NewMachine("a"), "a", wrongSite.Text()), "not a manager of the site")
	wantError(t, join(t, s.NewMachine("a"), "a", s.Token[:40]), "cut short")
	wantError(t, join(t, s.NewMachine("a"), "no_good", s.Token), "--name")

	bound, first := token(api.TokenRequest{Host: "B"}), s.NewMachine("b")
	wantError(t, join(t, s.NewMachine("c"), "c", bound), "is for host b")
	s.Must(join(t, first, "b", bound))
	s.Must(join(t, first, "b", bound))
	wantError(t, join(t, s.NewMachine("b"), "b", bound), "has been used")
	wantError(t, join(t, s.NewMachine("b"), "b", s.Token), "already enrolled")
	wantError(t, join(t, s.NewMachine("another-machine"), "b", token(api.TokenRequest{Host: "b"})), "another machine")
	s.Must(join(t, s.NewMachine("b"), "b", token(api.TokenRequest{Host: "b"})))

	brief, n := token(api.TokenRequest{TTL: metav1.Duration{Duration: time.Millisecond}}), 0
	s.Eventually("a token expires", func() error {
		n++
		if err := join(t, s.NewMachine("x"), fmt.Sprint("x", n), brief); err == nil || !strings.Contains(err.Error(), "expired") {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("joining gave %w", err)
		}
		return nil
	})
}

func TestNameWithCapitalsJoinsAndLeavesUnderOneName(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.NewMachine("LAB7-Node-2").Start()
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	s.AwaitReason("shop", api.ReasonReady)
	s.AwaitPhase("lab7-node-2", api.HostClaimed)
	s.PatchSpec("shop", `{"workers": []}`)
	s.AwaitPhase("lab7-node-2", api.HostAvailable)
}

// copyDisk copies the data directory of a running agent. A file that the agent renames or removes meanwhile is left out,
// where os.CopyFS would fail.
func copyDisk(s *managertest.Site, from, to *managertest.Machine) {
	disk := os.DirFS(from.Config.DataDir)
	s.Must(fs.WalkDir(disk, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			if content, err = fs.ReadFile(disk, path); err == nil {
				return durable.Write(filepath.Join(to.Config.DataDir, path), content, 0o700)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

func TestDiskCloneIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	original := s.AddHosts(1)["h1"]
	cloneOnto := func(hardware string) *managertest.Machine {
		clone := s.NewMachine(hardware)
		copyDisk(s, original, clone)
		clone.Config.Name = ""
		return clone
	}
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)

	other := cloneOnto("other-hardware")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wantError(t, agent.Run(ctx, other.Config), "this is another machine")
	if other.Running() != "" {
		t.Error("the clone started the original's programs")
	}

	// A virtual machine's copy can have the very same hardware.
	cloneOnto("h1").Start()
	s.Eventually("the twin is refused", func() error {
		events, err := s.Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=CloneRefused"})
		if err == nil && len(events.Items) == 0 {
			err = os.ErrNotExist
		}
		return err
	})
	if hosts, _ := s.Hosts().List(t.Context(), metav1.ListOptions{}); len(hosts.Items) != 1 || hosts.Items[0].Status.Address != "192.168.0.2" {
		t.Errorf("the hosts are %+v", hosts.Items)
	}
}

// credentialsOf lets a test speak the protocol as a machine that has joined.
func credentialsOf(s *managertest.Site, m *managertest.Machine) *tls.Config {
	content, err := os.ReadFile(filepath.Join(m.Config.DataDir, "identity.json"))
	s.Must(err)
	var identity pki.Pair
	s.Must(json.Unmarshal(content, &identity))
	certificate, err := tls.X509KeyPair([]byte(identity.Certificate), []byte(identity.Key))
	s.Must(err)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true}
}

func TestClockDriftIsAConditionAndCertificatesAreValidAtOnce(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.NewMachine("slow")
	s.Must(join(t, machine, "slow", s.Token))
	credentials, clock := credentialsOf(s, machine), time.Now().Add(-7*time.Minute)
	if validFrom := credentials.Certificates[0].Leaf.NotBefore; validFrom.After(clock) {
		t.Errorf("the certificate is valid from %s, and the host's clock says %s", validFrom, clock)
	}
	conn, response, err := (&websocket.Dialer{TLSClientConfig: credentials}).Dial("wss://"+s.Address+protocol.StreamPath, nil)
	s.Must(err)
	defer response.Body.Close()
	defer conn.Close()
	s.Must(conn.WriteJSON(protocol.Up{Hello: &protocol.Hello{Clock: clock}}))
	s.Must(conn.WriteJSON(protocol.Up{Report: &protocol.Report{Facts: api.HostFacts{OS: "\x1b[2Jevil" + strings.Repeat("x", 9000)}}}))
	host := s.AwaitHost("slow", "shows its drift", func(h *api.Host) bool {
		drift := meta.FindStatusCondition(h.Status.Conditions, api.HostClockInSync)
		return drift != nil && drift.Status == metav1.ConditionFalse && strings.Contains(drift.Message, "7 minutes behind")
	})
	if os := host.Status.Facts.OS; len(os) > 200 || strings.Contains(os, "\x1b") {
		t.Errorf("an agent's text reached the status as %.40q", os)
	}
	s.AwaitHost("slow", "shows that its clock was set", func(h *api.Host) bool {
		s.Must(conn.WriteMessage(websocket.PingMessage, fmt.Append(nil, time.Now().UnixMilli())))
		return meta.IsStatusConditionTrue(h.Status.Conditions, api.HostClockInSync)
	})
}

func TestAgentGetsOnlyWhatItsClaimEntitlesItTo(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(3)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	planeClaim, workerClaim := s.AwaitPhase("h1", api.HostClaimed).Status.Claim.UID, s.AwaitPhase("h2", api.HostClaimed).Status.Claim.UID
	status := func(security *tls.Config, method, path, body string) int {
		request, _ := http.NewRequest(method, "https://"+s.Address+path, strings.NewReader(body))
		response, err := (&http.Transport{TLSClientConfig: security, DisableKeepAlives: true}).RoundTrip(request)
		s.Must(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	sign := func(claim string, identity protocol.Identity) string {
		body, _ := json.Marshal(protocol.CertificateRequest{Claim: claim, PublicKeys: map[protocol.Identity]string{identity: pki.NewKey().PublicPEM()}})
		return string(body)
	}
	stranger, worker, idle := &tls.Config{InsecureSkipVerify: true}, credentialsOf(s, machines["h2"]), credentialsOf(s, machines["h3"])
	for i, c := range []struct {
		who                *tls.Config
		method, path, body string
		want               int
	}{
		{worker, "POST", protocol.CertificatesPath, sign(workerClaim, protocol.Kubelet), 200},
		{worker, "POST", protocol.CertificatesPath, sign(workerClaim, protocol.StewardClient), 403},
		{worker, "POST", protocol.CertificatesPath, sign(workerClaim, protocol.Etcd), 403},
		{worker, "POST", protocol.CertificatesPath, sign(planeClaim, protocol.Kubelet), 403},
		{idle, "POST", protocol.CertificatesPath, sign(workerClaim, protocol.Kubelet), 403},
		{worker, "GET", "/api/v1/secrets", "", 403},
		{worker, "GET", "/apis/muster.dev/v1/hosts", "", 403},
		{worker, "POST", api.ActionPrefix + "/tokens", "{}", 403},
		{worker, "POST", api.ActionPrefix + "/namespaces/default/clusters/shop/credential", "{}", 403},
		{stranger, "POST", api.ActionPrefix + "/tokens", "{}", 401},
		{stranger, "GET", protocol.StreamPath, "", 401},
		{stranger, "GET", protocol.FilesPath + "sha256:" + strings.Repeat("0", 64), "", 401},
	} {
		if got := status(c.who, c.method, c.path, c.body); got != c.want {
			t.Errorf("case %d: %s %s gave %d, not %d", i, c.method, c.path, got, c.want)
		}
	}

	s.Must(s.Hosts().Delete(t.Context(), "h3", metav1.DeleteOptions{}))
	if got := status(idle, "GET", protocol.EnrolledPath, ""); got != 401 {
		t.Errorf("a deleted Host's agent gets %d", got)
	}
}
