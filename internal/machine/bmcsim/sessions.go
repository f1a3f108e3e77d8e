package bmcsim

import (
	"crypto/rand"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const sessionTimeout = 30 * time.Minute

type session struct {
	token    string
	lastUsed time.Time
}

// Sessions returns the number of open sessions.
func (b *BMC) Sessions() int { return len(b.sessionIDs()) }

func (b *BMC) sessionIDs() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expireSessions()
	return slices.Sorted(maps.Keys(b.sessions))
}

// expireSessions needs mu.
func (b *BMC) expireSessions() {
	maps.DeleteFunc(b.sessions, func(_ string, s *session) bool { return time.Since(s.lastUsed) > sessionTimeout })
}

func (b *BMC) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		username, password, basic := r.BasicAuth()
		if b.useSession(r.Header.Get("X-Auth-Token")) || basic && !b.config.SessionsOnly && b.knows(username, password) {
			next(w, r)
			return
		}
		b.refuseCredentials(w)
	}
}

func (b *BMC) refuseCredentials(w http.ResponseWriter) {
	if !b.config.SessionsOnly {
		w.Header().Set("WWW-Authenticate", `Basic realm="BMC"`)
	}
	refuse(w, http.StatusUnauthorized, "NoValidSession", "The credentials are missing or wrong.")
}

func (b *BMC) knows(username, password string) bool {
	return same(username, b.config.Username) && same(password, b.config.Password)
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (b *BMC) useSession(token string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expireSessions()
	for _, s := range b.sessions {
		if same(s.token, token) {
			s.lastUsed = time.Now()
			return true
		}
	}
	return false
}

func (b *BMC) logIn(w http.ResponseWriter, r *http.Request) {
	var request struct{ UserName, Password string }
	if !decode(w, r, &request) {
		return
	}
	if !b.knows(request.UserName, request.Password) {
		b.refuseCredentials(w)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expireSessions()
	if len(b.sessions) >= b.config.MaxSessions {
		refuse(w, http.StatusServiceUnavailable, "SessionLimitExceeded", "Too many sessions are open.")
		return
	}
	b.lastSession++
	id := strconv.Itoa(b.lastSession)
	b.sessions[id] = &session{token: rand.Text(), lastUsed: time.Now()}
	w.Header().Set("X-Auth-Token", b.sessions[id].token)
	w.Header().Set("Location", sessionsPath+"/"+id)
	reply(w, http.StatusCreated, sessionResource(id))
}

func (b *BMC) logOut(w http.ResponseWriter, r *http.Request) {
	if b.sessionExists(w, r) {
		b.mu.Lock()
		delete(b.sessions, r.PathValue("id"))
		b.mu.Unlock()
		w.WriteHeader(http.StatusNoContent)
	}
}

func (b *BMC) getSession(w http.ResponseWriter, r *http.Request) {
	if b.sessionExists(w, r) {
		reply(w, http.StatusOK, sessionResource(r.PathValue("id")))
	}
}

func (b *BMC) sessionExists(w http.ResponseWriter, r *http.Request) bool {
	exists := slices.Contains(b.sessionIDs(), r.PathValue("id"))
	if !exists {
		refuse(w, http.StatusNotFound, "ResourceMissingAtURI", "There is no such session.")
	}
	return exists
}

func sessionResource(id string) resource {
	return resource{sessionsPath + "/" + id, "#Session.v1_1_0.Session", id, "Session"}
}

func (b *BMC) getSessions(w http.ResponseWriter, _ *http.Request) {
	members := []link{}
	for _, id := range b.sessionIDs() {
		members = append(members, link{sessionsPath + "/" + id})
	}
	reply(w, http.StatusOK, newCollection(sessionsPath, "Session", members))
}

func (b *BMC) getSessionService(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, struct {
		resource
		ServiceEnabled bool
		SessionTimeout int
		Sessions       link
	}{
		resource{sessionServicePath, "#SessionService.v1_1_0.SessionService", "SessionService", "Session Service"},
		true, int(sessionTimeout.Seconds()), link{sessionsPath},
	})
}
