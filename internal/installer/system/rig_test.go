//go:build linux

package system

import (
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/installer/disks/diskstest"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	testenv.Main(m)
}

var must, sh = diskstest.Must, diskstest.Sh

const (
	card, otherCard = "52:54:00:00:00:01", "52:54:00:00:00:02"
	siteKey         = "ssh-ed25519 AAAAsite admin"
	dataUUID        = "33333333-3333-4333-8333-333333333333"
)

// cloudImage has what matters here of a distribution's cloud image, with changes. An empty change removes a file.
func cloudImage(changes map[string]string) map[string]string {
	files := map[string]string{
		"lib": "-> usr/lib", "var/run": "-> /run", "etc/resolv.conf": "-> /run/resolvconf/resolv.conf", "etc/os-release": "ID=test",
		"root": "-> /var/roothome", "var/roothome/.ssh/authorized_keys": "ssh-ed25519 AAAAimage",
		"usr/lib/systemd/systemd": "init", "usr/lib/systemd/system/" + networkd: "unit", "usr/lib/systemd/system/systemd-resolved.service": "unit",
		"etc/fstab": "LABEL=root / ext4 defaults 0 1", "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 builder\n",
		"etc/machine-id": strings.Repeat("0", 31) + "1\n", "var/lib/dbus/machine-id": "the image's", "var/lib/systemd/random-seed": "the image's",
		"etc/ssh/ssh_host_rsa_key": "the image's", "etc/ssh/ssh_host_ed25519_key": "the image's", "etc/cloud/cloud.cfg": "config",
		"etc/netplan/90-default.yaml": "dhcp4: true", "etc/systemd/network/01-all.network": "DHCP=yes",
	}
	maps.Copy(files, changes)
	maps.DeleteFunc(files, func(_, content string) bool { return content == "" })
	return files
}

// rig has a manager that fails its first request, and then takes its token once.
type rig struct {
	changes map[string]string
	Host
	t        *testing.T
	root     string
	requests atomic.Int32
}

func newRig(t *testing.T, changes map[string]string) *rig {
	r := &rig{t: t, changes: changes, root: diskstest.Tree(t, cloudImage(changes))}
	pair := pki.NewAuthority("site", time.Now())
	ca, err := pair.Authority()
	must(t, err)
	issued, err := ca.Issue(pki.Profile{Name: "manager", Serves: []string{protocol.ServerName}, Lifetime: time.Hour}, time.Now())
	must(t, err)
	certificate, err := tls.X509KeyPair([]byte(issued.Certificate+pair.Certificate), []byte(issued.Key))
	must(t, err)
	token := protocol.Token{ID: "abcd1234", Secret: strings.Repeat("s3", 13), Authority: pki.Fingerprint(pki.ParseBundle(pair.Certificate)[0])}.Text()

	manager := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var join protocol.Join
		_ = json.NewDecoder(request.Body).Decode(&join)
		key, err := pki.ParsePublicKey(join.PublicKey)
		switch n := r.requests.Add(1); {
		case n == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case n > 2 || err != nil || join.Token != token:
			w.WriteHeader(http.StatusForbidden)
		default:
			signed, _ := ca.Sign(key, pki.Profile{Name: join.Name, Client: true, Lifetime: time.Hour}, time.Now())
			_ = json.NewEncoder(w).Encode(protocol.Joined{Certificate: signed})
		}
	}))
	manager.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	manager.StartTLS()
	t.Cleanup(manager.Close)

	r.Host = Host{
		Order:   protocol.InstallOrder{ID: "order-1", Host: "h1.rack1", Servers: []string{manager.URL}, JoinToken: token, SSHKeys: []string{siteKey}},
		Uplink:  protocol.Uplink{MACs: []string{card}},
		Program: filepath.Join(diskstest.Tree(t, map[string]string{"muster": "the program"}), "muster"),
		Log:     slog.New(slog.DiscardHandler),
	}
	return r
}

func (r *rig) configure() error { return Configure(r.t.Context(), r.root, dataUUID, r.Host) }

// reinstall moves the data to a fresh image.
func (r *rig) reinstall() error {
	fresh := diskstest.Tree(r.t, cloudImage(r.changes))
	must(r.t, os.Rename(r.at("var/lib/muster"), filepath.Join(fresh, "var/lib/muster")))
	r.root, r.Order.ID, r.Order.KeepData, r.Order.JoinToken = fresh, "order-2", true, ""
	return r.configure()
}

func (r *rig) at(name string) string { return filepath.Join(r.root, name) }

// read returns "" for a file that is missing, and "-> " and the target for a link.
func (r *rig) read(name string) string {
	if target, err := os.Readlink(r.at(name)); err == nil {
		return "-> " + target
	}
	content, _ := os.ReadFile(r.at(name))
	return string(content)
}

func (r *rig) want(files map[string]string) {
	r.t.Helper()
	for name, want := range files {
		if got := r.read(name); got != want {
			r.t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}
