package fleet

import (
	"context"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	// A manager asks up to mostAsked agents in each sweep, since each renewal costs two handshakes and two writes.
	sweepEvery = time.Second
	mostAsked  = 100
	askAgain   = 30 * time.Second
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

// Renewals asks this manager's agents to renew their certificates, so that no host's clock has a say,
// and closes the streams whose certificates have ended.
type Renewals struct{ *Fleet }

// Declare implements controller.Reconciler.
func (Renewals) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "renewals", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.Sites.Kind),
		},
	}
}

// Reconcile implements controller.Reconciler.
func (f Renewals) Reconcile(_ context.Context, key string, queue controller.Queue) error {
	queue.AddAfter(key, sweepEvery)
	// A stream may be newer than any snapshot that was taken before the list.
	sessions := f.sessions()
	view, now, asked := f.Store.Snapshot(), time.Now(), 0
	mayRenew := record.AwaitsFormat(view, 2) == nil
	for _, s := range sessions {
		switch due, ended := f.Site.Judge(view, s.terms, now); {
		case ended:
			go s.close()
		case due && mayRenew && s.renews && s.linked.Load() && asked < mostAsked && now.Sub(time.Unix(s.asked.Load(), 0)) > askAgain:
			asked++
			s.asked.Store(now.Unix())
			go s.stream.Send(protocol.Down{Renew: true})
		}
	}
	return nil
}
