// Package bmcsim emulates the Redfish service of one machine's BMC. It keeps the habits that break
// careless clients: it allows only a few sessions, and it accepts a reset before it applies it.
package bmcsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"
)

// SystemPath is the path of the only system.
const SystemPath = systemsPath + "/1"

const (
	rootPath           = "/redfish/v1"
	systemsPath        = rootPath + "/Systems"
	resetPath          = SystemPath + "/Actions/ComputerSystem.Reset"
	sessionServicePath = rootPath + "/SessionService"
	sessionsPath       = sessionServicePath + "/Sessions"

	defaultMaxSessions = 4
	maxBody            = 64 << 10
)

// Power is the machine behind a BMC. PowerOn and PowerOff are called one at a time and only to change
// the state; IsOn may be called at any moment.
type Power interface {
	IsOn() bool
	PowerOn() error
	PowerOff() error
}

// Config describes a BMC.
type Config struct {
	// Name is the system's name.
	Name               string
	Username, Password string
	Power              Power
	// Delay is the time between accepting a reset and applying it.
	Delay time.Duration
	// MaxSessions is 4 by default.
	MaxSessions int
	// SessionsOnly refuses basic authentication.
	SessionsOnly bool
}

// BMC is an http.Handler. Close it when the server has stopped.
type BMC struct {
	config Config
	mux    *http.ServeMux

	resets    chan resetType
	closed    chan struct{}
	closeOnce sync.Once
	applier   sync.WaitGroup

	mu          sync.Mutex
	sessions    map[string]*session // by ID
	lastSession int
	// fault is why the last reset failed, or nil.
	fault error
}

// New returns a BMC for config.Power.
func New(config Config) *BMC {
	config.MaxSessions = cmp.Or(config.MaxSessions, defaultMaxSessions)
	b := &BMC{
		config:   config,
		mux:      http.NewServeMux(),
		resets:   make(chan resetType, maxWaitingResets),
		closed:   make(chan struct{}),
		sessions: map[string]*session{},
	}
	b.mux.HandleFunc("GET /redfish", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]string{"v1": rootPath + "/"})
	})
	b.mux.HandleFunc("GET "+rootPath, b.getRoot)
	b.mux.HandleFunc("POST "+sessionsPath, b.logIn)
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET " + systemsPath:               b.getSystems,
		"GET " + SystemPath:                b.getSystem,
		"POST " + resetPath:                b.postReset,
		"GET " + sessionServicePath:        b.getSessionService,
		"GET " + sessionsPath:              b.getSessions,
		"GET " + sessionsPath + "/{id}":    b.getSession,
		"DELETE " + sessionsPath + "/{id}": b.logOut,
	} {
		b.mux.HandleFunc(pattern, b.authenticated(handler))
	}
	b.applier.Go(b.applyResets)
	return b
}

// ServeHTTP takes every path with or without a final slash.
func (b *BMC) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	r.URL.Path = cmp.Or(strings.TrimSuffix(r.URL.Path, "/"), "/")
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	b.mux.ServeHTTP(w, r)
}

// Close waits for the reset under way, and drops those that have not begun.
func (b *BMC) Close() {
	b.closeOnce.Do(func() { close(b.closed) })
	b.applier.Wait()
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("OData-Version", "4.0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// refuse answers with a message of the Base registry.
func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, map[string]map[string]string{"error": {"code": "Base.1.8." + code, "message": message}})
}
