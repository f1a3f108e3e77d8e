// Package managertest runs a whole site in one process: a manager on a store in memory, and real agents on simulated hosts.
// It needs no root, and makes faults cheap to stage.
package managertest

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

// Version is the Release that a new Site has.
const Version = "v1.34.3"

const heartbeat = 400 * time.Millisecond

// Site is managers and their hosts. All of it stops when the test ends.
type Site struct {
	// Client calls First.
	*client.Client
	T       testing.TB
	Backend *memkv.Backend
	World   *simulated.World
	// First is the manager m1.
	First *Manager
	// Address is First's, and Token joins any host.
	Address, Token string

	hosts    int
	managers []*Manager
	ended    bool
	// boots is nil unless the site is a bare one.
	boots *boots
}

// NewSite starts a manager that has a Release and no hosts.
func NewSite(t testing.TB) *Site { return NewSiteAtFormat(t, store.Format) }

// NewSiteAtFormat is NewSite with a First that holds the store at a format, until RaiseFormat.
func NewSiteAtFormat(t testing.TB, format int) *Site { return newSite(t, format, nil) }

func newSite(t testing.TB, format int, boots *boots) *Site {
	s := &Site{T: t, Backend: memkv.New(), World: simulated.NewWorld(), boots: boots}
	s.First = s.NewManager("m1")
	s.First.Configure = func(config *manager.Config) { config.Format = format }
	s.StartManager()
	token, err := s.CreateToken(t.Context(), api.TokenRequest{})
	s.Must(err)
	s.Token = token.Token
	s.AddRelease(Version)
	return s
}

// RaiseFormat restarts First without its hold on the format, and waits until the store has the newest.
func (s *Site) RaiseFormat() {
	s.T.Helper()
	s.StopManager()
	s.First.Configure = nil
	s.StartManager()
	s.Eventually("the store has the newest format", func() error { return record.AwaitsFormat(s.Records(), store.Format) })
}

// Must ends the test on an error.
func (s *Site) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// StartManager starts First, and returns once it serves.
func (s *Site) StartManager() {
	s.T.Helper()
	s.First.Start()
	s.Client, s.Address = s.First.Client, s.First.Address
}

// StopManager stops First wherever it is.
func (s *Site) StopManager() { s.First.Stop() }

// AddRelease adds a Release of placeholder files.
func (s *Site) AddRelease(version string, addOns ...string) {
	s.T.Helper()
	release := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: version}}
	for _, name := range append(api.RequiredPrograms(), addOns...) {
		content := name + " " + version
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
		s.Must(s.PutFile(s.T.Context(), digest, strings.NewReader(content)))
		release.Spec.Files = append(release.Spec.Files, api.ReleaseFile{Name: name, Architecture: runtime.GOARCH, Digest: digest, Size: int64(len(content))})
	}
	_, err := s.Releases().Create(s.T.Context(), release, metav1.CreateOptions{})
	s.Must(err)
}

// Eventually waits until check returns nil.
func (s *Site) Eventually(what string, check func() error) {
	s.T.Helper()
	testenv.Eventually(s.T, what, check)
}

func (s *Site) log(who string) *slog.Logger {
	return slog.New(slog.NewTextHandler(testenv.FaultWatch{TB: s.T}, &slog.HandlerOptions{Level: slog.LevelWarn})).With("in", who)
}
