package installer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// rig is a machine that notes what is done to it, and the manager of its one order.
type rig struct {
	t           *testing.T
	disks       []api.Disk
	raw, served []byte
	pin         string
	fetches     atomic.Int32

	mu     sync.Mutex
	order  *protocol.InstallOrder
	report protocol.InstallerReport
	done   []string
	// withdrawAt is the step whose report finds the order gone.
	withdrawAt protocol.InstallStep
}

func newRig(t *testing.T) *rig {
	stick, san := disk("sdb", "STICK", "64Gi"), disk("sdc", "SAN", "1Ti")
	stick.Removable, san.Remote = true, true
	r := &rig{t: t, disks: []api.Disk{stick, san, disk("sda", "A", "400Gi")}, raw: make([]byte, mib)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(r.raw)
	encoder, _ := zstd.NewWriter(nil)
	r.served = encoder.EncodeAll(r.raw, nil)
	image := &api.ImageDisk{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(r.served)), Size: int64(len(r.served)), RawSize: mib, SectorSize: 512}
	r.order = &protocol.InstallOrder{ID: "1", Host: "h1", Erase: true, Image: image}
	return r
}

// run returns what was done by the time that the installer has left or failed.
func (r *rig) run() (done []string, failure string) {
	// To this machine's clock, the manager's certificate is years from being valid.
	later := time.Now().AddDate(5, 0, 0)
	ca := pki.NewAuthority("site", later)
	authority, _ := ca.Authority()
	pair, _ := authority.Issue(pki.Profile{Name: "m1", Serves: []string{protocol.ServerName}, Lifetime: pki.Year}, later)
	certificate, err := tls.X509KeyPair([]byte(pair.Certificate+ca.Certificate), []byte(pair.Key))
	if err != nil {
		r.t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(r)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()
	config := Config{Machine: r, Log: slog.New(slog.DiscardHandler), Poll: time.Millisecond, LogTail: func() string { return "the log" }}
	config.Servers, config.Authority = []string{server.URL}, pki.Fingerprint(authority.Certificate)
	if r.pin != "" {
		_, err := newManagers(Config{InstallerConfig: protocol.InstallerConfig{Servers: config.Servers, Authority: r.pin}}, "").post(r.t.Context(), r.report)
		return nil, fmt.Sprint(err)
	}
	defer testenv.Background(func(ctx context.Context) { _ = Run(ctx, config) })()
	testenv.Eventually(r.t, "the order ends", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if done, failure = slices.Clone(r.done), r.report.Failure; failure == "" && !slices.Contains(done, "enter") {
			return fmt.Errorf("it has done %v", done)
		}
		return nil
	})
	return done, failure
}

// ServeHTTP breaks off every download after 300 KiB.
func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path == protocol.InstallerDiskPath {
		var from int
		_, _ = fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-", &from)
		r.fetches.Add(1)
		w.Header().Set("Content-Length", fmt.Sprint(len(r.served)-from))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(r.served[from:min(from+300<<10, len(r.served))])
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report = protocol.InstallerReport{}
	if _ = json.NewDecoder(request.Body).Decode(&r.report); r.withdrawAt != "" && r.report.Step == r.withdrawAt {
		r.order = nil
	}
	_ = json.NewEncoder(w).Encode(protocol.InstallerPlan{Now: time.Now(), Order: r.order})
}

func (r *rig) did(what string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = append(r.done, what)
	return nil
}

func (r *rig) Facts(context.Context) (api.HostFacts, error) {
	return api.HostFacts{Disks: r.disks}, nil
}
func (r *rig) SetClock(time.Time) error                         { return r.did("clock") }
func (r *rig) Holds(context.Context, api.Disk) (string, error)  { return "an LVM label", nil }
func (r *rig) CheckData(context.Context, api.Disk, int64) error { return nil }
func (r *rig) Load(context.Context, api.Disk) error             { return nil }
func (r *rig) Enter(context.Context) error                      { return r.did("enter") }
func (r *rig) PowerOff(context.Context) error                   { return r.did("off") }

func (r *rig) Erase(_ context.Context, disk api.Disk, _ func(int)) (api.EraseMethod, error) {
	return api.EraseDiscard, r.did("erase " + disk.Serial)
}

func (r *rig) Write(_ context.Context, disk api.Disk, raw io.Reader, _, _ int64) error {
	written, err := io.ReadAll(raw)
	if err != nil {
		return err
	}
	return r.did(fmt.Sprint("write ", disk.Serial, " ", bytes.Equal(written, r.raw)))
}

func (r *rig) Configure(context.Context, api.Disk, protocol.InstallOrder) error {
	return r.did("configure")
}

func TestTheProcedure(t *testing.T) {
	for name, c := range map[string]struct {
		change        func(*rig)
		done, failure string
	}{
		"passes over sticks and SANs, and resumes downloads": {func(*rig) {}, "clock, erase A, write A true, configure, enter", ""},
		"writes over nothing unasked":                        {func(r *rig) { r.order.Erase = false }, "clock", "holds an LVM label"},
		"writes over its own earlier attempt": {
			func(r *rig) { r.order.Erase, r.order.Target = false, &protocol.InstallTarget{Disk: "A"} }, "clock, write A true, configure, enter", "",
		},
		"erases nothing before a disk is chosen": {func(r *rig) { r.order.Hint.Serial = "STICK" }, "clock", "matches none"},
		"erases nothing once withdrawn":          {func(r *rig) { r.withdrawAt = protocol.StepErasing }, "clock", "withdrawn"},
		"finishes no image with another digest":  {func(r *rig) { r.order.Image.Digest = "sha256:0" }, "clock, erase A", "does not match its digest"},
		"talks to no other site":                 {func(r *rig) { r.pin = "another" }, "", "not from the pinned CA"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c.change(r)
			done, failure := r.run()
			if got := strings.Join(done, ", "); got != c.done || !strings.Contains(failure, c.failure) || (failure == "") != (c.failure == "") {
				t.Errorf("it did %q and failed with %q; want %q and %q", got, failure, c.done, c.failure)
			}
			if slices.Contains(done, "enter") && r.fetches.Load() < 4 {
				t.Errorf("the image came in %d downloads, so none was resumed", r.fetches.Load())
			}
		})
	}
}
