package fleet

import (
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	// renewalsPerSecond is how many agents a manager asks, since each renewal costs two handshakes and two writes.
	renewalsPerSecond = 100
	askAgain          = 30 * time.Second
)

// Renew serves protocol.RenewPath. It stores nothing: the new key takes over when it is first used.
func (f *Fleet) Renew(r *http.Request, renewal protocol.Renewal) (protocol.Joined, error) {
	identity, err := f.Site.AgentByKey(r)
	if err != nil {
		return protocol.Joined{}, err
	}
	route.SetSubject(r.Context(), identity.Name)
	view := f.Store.Snapshot()
	if err := record.AwaitsFormat(view, 2); err != nil {
		return protocol.Joined{}, route.Errorf(http.StatusConflict, "host %q cannot renew its certificate: %v", identity.Name, err)
	}
	if why := identity.Hardware.Differs(boundHardware(renewal.Hardware)); why != "" {
		return protocol.Joined{}, route.Errorf(http.StatusConflict,
			"this machine has the key of host %q but is not that host: %s. Run `muster agent uninstall` here and enrol it under its own name", identity.Name, why)
	}
	public, err := pki.ParsePublicKey(renewal.PublicKey)
	if err != nil {
		return protocol.Joined{}, route.Errorf(http.StatusBadRequest, "the agent's public key: %v", err)
	}
	next := *identity
	next.Renews, next.Serial = true, record.KeySerial{Enrolment: identity.Enrolment(view), Renewals: identity.Serial.Renewals + 1}
	return f.Site.AgentCertificate(view, &next, public)
}

// judgeCertificate closes a stream whose certificate has ended, and asks an agent to renew one that is due. Only the manager's clock counts.
// It is called when the site's CA changes, and when an agent is heard after the judgeAt that it has set.
func (f *Fleet) judgeCertificate(s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.Load() == 0 {
		return
	}
	view, now := f.Store.Snapshot(), time.Now()
	next := s.terms.Next(now)
	switch due, ended := f.Site.Judge(view, s.terms, now); {
	case ended:
		go s.close()
	case due && s.renews && record.AwaitsFormat(view, 2) == nil:
		if now.Sub(s.asked) >= askAgain && f.renewals.Allow() {
			s.asked = now
			s.post(renewSlot, protocol.Down{Renew: true})
		}
		next = now
	}
	s.judgeAt.Store(next.Unix())
}
