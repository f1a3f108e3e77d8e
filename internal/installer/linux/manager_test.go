//go:build linux

package linux

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	managerAddress = "192.0.2.1"
	managerURL     = "https://" + managerAddress + ":7443"
)

// manager gives one installer the order that the test has set, and enrols whoever asks.
type manager struct {
	*http.ServeMux
	authority *pki.Authority
	image     api.ImageDisk

	mu    sync.Mutex
	order *protocol.InstallOrder
	// secrets are all that reports have had.
	secrets map[string]bool
	facts   api.HostFacts
	report  protocol.InstallerReport
	// onReport is called with mu held.
	onReport func(protocol.InstallerReport)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newManager serves a raw disk.
func newManager(t testing.TB, raw string) *manager {
	ca := pki.NewAuthority("site", time.Now())
	m := &manager{ServeMux: http.NewServeMux(), authority: must(ca.Authority()), secrets: map[string]bool{}, onReport: func(protocol.InstallerReport) {}}
	compressed := filepath.Join(t.TempDir(), "disk.zst")
	sh(t, `zstd --quiet "$1" -o "$2"`, raw, compressed)
	file, sum := must(os.Open(compressed)), sha256.New()
	defer file.Close()
	m.image = api.ImageDisk{Size: must(io.Copy(sum, file)), RawSize: must(os.Stat(raw)).Size(), SectorSize: 512}
	m.image.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))

	m.HandleFunc(protocol.InstallerDiskPath, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, compressed) })
	m.HandleFunc(protocol.InstallerPath, m.answer)
	m.HandleFunc(protocol.JoinPath, func(w http.ResponseWriter, r *http.Request) {
		var join protocol.Join
		_ = json.NewDecoder(r.Body).Decode(&join)
		certificate := must(m.authority.Sign(must(pki.ParsePublicKey(join.PublicKey)), pki.Profile{Name: join.Name, Client: true, Lifetime: pki.Year}, time.Now()))
		_ = json.NewEncoder(w).Encode(protocol.Joined{Certificate: certificate, Authority: ca.Certificate})
	})
	pair := must(m.authority.Issue(pki.Profile{Serves: []string{protocol.ServerName}, Lifetime: pki.Year}, time.Now()))
	server := &http.Server{Handler: m}
	t.Cleanup(func() { _ = server.Close() })
	listener := must(tls.Listen("tcp", ":7443", &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(pair.Certificate+ca.Certificate), []byte(pair.Key)))}, ClientAuth: tls.RequestClientCert,
	}))
	go func() { _ = server.Serve(listener) }()
	return m
}

func (m *manager) answer(w http.ResponseWriter, r *http.Request) {
	var report protocol.InstallerReport
	if err := json.NewDecoder(r.Body).Decode(&report); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.report, m.secrets[report.Secret] = report, true; report.Facts != nil {
		m.facts = *report.Facts
	}
	m.onReport(report)
	_ = json.NewEncoder(w).Encode(protocol.InstallerPlan{Now: time.Now(), Order: m.order})
}

func (m *manager) config(uplink protocol.Uplink) protocol.InstallerConfig {
	return protocol.InstallerConfig{Servers: []string{managerURL}, Authority: pki.Fingerprint(m.authority.Certificate), Uplink: uplink}
}

// orderInstall has every disk erased, and the system put on the one with the serial number system.
func (m *manager) orderInstall(id string, sshKeys ...string) {
	token := protocol.Token{ID: "abcdefgh", Secret: strings.Repeat("s", 26), Authority: pki.Fingerprint(m.authority.Certificate)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.order = &protocol.InstallOrder{
		ID: id, Host: "server-1", Erase: true, Image: &m.image, Hint: api.DiskHint{Serial: "system"},
		Servers: []string{managerURL}, JoinToken: token.Text(), SSHKeys: sshKeys,
	}
}

// awaitEntering returns the installer's last report.
func (m *manager) awaitEntering(vm *virtualMachine) (report protocol.InstallerReport) {
	vm.t.Helper()
	vm.await("the installer enters the new system", func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if report = m.report; report.Failure != "" {
			vm.t.Fatalf("at %s: %s", report.Step, report.Failure)
		}
		if report.Step != protocol.StepEntering {
			return errors.New("it is at " + string(report.Step))
		}
		return nil
	})
	return report
}
