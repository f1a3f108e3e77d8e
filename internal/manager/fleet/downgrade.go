package fleet

import (
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// noteRenews follows an enrolled agent that was taken back to a version from before renewals, or upgraded again.
func (s *session) noteRenews(tx *store.Tx) error {
	identity, host := *record.Identities.Get(tx, s.host), record.Hosts.Get(tx, s.host)
	if identity.Renews == s.renews || identity.Serial == (record.KeySerial{}) {
		return nil
	}
	identity.Renews = s.renews
	if err := record.Identities.Put(tx, &identity); err != nil || s.renews || host == nil {
		return err
	}
	return record.AddEvent(tx, "Host", host, record.Event{
		Warning: true, Reason: "CannotRenew", Message: "the agent is too old to renew its certificate, and is cut off when that expires at " +
			s.terms.Expires().UTC().Format(time.RFC3339) + "; before then, have an administrator run `muster upgrade agents`",
	})
}
