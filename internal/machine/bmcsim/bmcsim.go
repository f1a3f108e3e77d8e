// Package bmcsim emulates the Redfish service of one machine's BMC. It keeps the habits that break
// careless clients: it allows only a few sessions, and it accepts a reset before it applies it.
package bmcsim

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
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
	// Conflicts is how many resets it answers with 409 after each power-off, as iDRAC does for a while.
	Conflicts int
	// MaxSessions is 4 by default.
	MaxSessions int
	// SessionsOnly refuses basic authentication.
	SessionsOnly bool
	// Firmware adds boot overrides, virtual media and network cards. The fields below need it.
	Firmware Firmware
	// MACs are those of the machine's cards.
	MACs []string
	// Legacy is for a machine that boots as a BIOS does.
	Legacy bool
	Quirks Quirks
}

// BMC is an http.Handler. Close it when the server has stopped.
type BMC struct {
	config Config
	mux    *http.ServeMux

	resets    chan resetType
	closed    chan struct{}
	closeOnce sync.Once
	applier   sync.WaitGroup

	legacy atomic.Bool
	// image is the URL of what is in the CD drive, or nil. It is written under changing.
	image    atomic.Pointer[string]
	changing sync.Mutex

	mu          sync.Mutex
	sessions    map[string]*session // by ID
	lastSession int
	// fault is why the last reset failed, or nil.
	fault error
	// conflicts is how many more resets are refused.
	conflicts int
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
	routes := map[string]http.HandlerFunc{
		"GET " + systemsPath:               b.getSystems,
		"GET " + SystemPath:                b.getSystem,
		"POST " + resetPath:                b.postReset,
		"GET " + sessionServicePath:        b.getSessionService,
		"GET " + sessionsPath:              b.getSessions,
		"GET " + sessionsPath + "/{id}":    b.getSession,
		"DELETE " + sessionsPath + "/{id}": b.logOut,
	}
	if config.Firmware != nil {
		b.legacy.Store(config.Legacy)
		maps.Copy(routes, b.bootRoutes())
		maps.Copy(routes, b.mediaRoutes())
	}
	for pattern, handler := range routes {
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

// decode refuses a request that is not JSON.
func decode[Body any](w http.ResponseWriter, r *http.Request, into *Body) bool {
	err := json.NewDecoder(r.Body).Decode(into)
	if err != nil {
		refuse(w, http.StatusBadRequest, "MalformedJSON", "The request is not valid JSON.")
	}
	return err == nil
}

// conclude answers a request that the machine has carried out, or failed to.
func conclude(w http.ResponseWriter, err error) {
	if err != nil {
		refuse(w, http.StatusInternalServerError, "InternalError", err.Error())
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// refuse answers with a message of the Base registry.
func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, map[string]map[string]string{"error": {"code": "Base.1.8." + code, "message": message}})
}
