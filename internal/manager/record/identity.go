package record

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Identities are named after their Host, and go with it.
var Identities = declare[Identity](store.Kind{Name: "identities", Spans: identitySpans, Indexes: []*store.Index{identitiesByQuarantine, identitiesByCard}})

// Identity ties a Host to the one machine that may speak for it.
type Identity struct {
	metav1.ObjectMeta `json:"metadata"`

	// Key is the fingerprint of the agent's public key.
	Key      string            `json:"key"`
	Hardware protocol.Hardware `json:"hardware"`
	// QuarantinedBy is the key of a cluster whose tenant may have read the agent's key, and whose wipe policy is quarantine.
	QuarantinedBy string `json:"quarantinedBy,omitempty"`

	// Serial is that of Key. It is zero for a key that was enrolled in format 1.
	Serial KeySerial `json:"serial,omitzero"`
	// Issuer is the fingerprint of the CA that signed Key, and empty if Serial is zero.
	Issuer string `json:"issuer,omitempty"`
	// Renews is set once the agent is known to renew its certificate.
	Renews bool `json:"renews,omitempty"`
	// Revoked means that nobody speaks for the host until it is enrolled again, with another key.
	Revoked bool `json:"revoked,omitempty"`
}

// KeySerial orders all the keys that a host ever has. Each certificate carries its key's, so the first use of a later key
// ends the earlier ones. That also corrects a store that was restored from before the key was made.
type KeySerial struct {
	// Enrolment is the store's revision when the host was enrolled or revoked.
	Enrolment uint64 `json:"enrolment"`
	Renewals  uint64 `json:"renewals,omitempty"`
}

// After reports whether s is the later one.
func (s KeySerial) After(other KeySerial) bool {
	return cmp.Or(cmp.Compare(s.Enrolment, other.Enrolment), cmp.Compare(s.Renewals, other.Renewals)) > 0
}

// NewEnrolment returns a serial after that of every key that the host has had.
func NewEnrolment(tx *store.Tx, host string) KeySerial {
	last := tx.Revision()
	if old := Identities.Get(tx, host); old != nil {
		last = max(last, old.Serial.Enrolment)
	}
	return KeySerial{Enrolment: last + 1}
}

// EnrolledAt returns the store's revision when the host was enrolled or revoked. Renewals do not move it.
func (i *Identity) EnrolledAt() uint64 {
	written, _ := strconv.ParseUint(i.ResourceVersion, 10, 64)
	return cmp.Or(i.Serial.Enrolment, written)
}

// Enrolment is EnrolledAt for an Identity of the store. A key without a Serial counts as no later than the backup that the
// store came from, however often its record has been written since.
func (i *Identity) Enrolment(view store.View) uint64 {
	if restore := Restores.Get(view, SiteName); i.Serial.Enrolment == 0 && restore != nil && restore.BackupRevision != 0 {
		return min(i.EnrolledAt(), restore.BackupRevision)
	}
	return i.EnrolledAt()
}

// HasKey reports whether the key with this fingerprint speaks for the host. The Identity may be nil.
func (i *Identity) HasKey(key string) bool { return i != nil && !i.Revoked && i.Key == key }

// TakeBackRevocation ends a host's key in a restored store, if a sealed Identity shows that the host was revoked or enrolled
// again after the backup.
func TakeBackRevocation(tx *store.Tx, sealed *Identity) error {
	stored := Identities.Get(tx, sealed.Name)
	if stored == nil || sealed.Serial.Enrolment <= stored.Enrolment(tx) {
		return nil
	}
	later := *stored
	later.Key, later.Serial, later.Issuer, later.Renews, later.Revoked = sealed.Key, sealed.Serial, sealed.Issuer, sealed.Renews, sealed.Revoked
	if host := Hosts.Get(tx, sealed.Name); host != nil && later.Revoked {
		const says = "the agent's key was revoked after the site's backup, and is revoked again; an administrator can run `muster host enroll ADDRESS` for the machine"
		if err := AddEvent(tx, "Host", host, Event{Warning: true, Reason: "Revoked", Message: says}); err != nil {
			return err
		}
	}
	return Identities.Put(tx, &later)
}

func identitySpans(object store.Object) []store.Span {
	key := object.(*Identity).Key
	return []store.Span{{Space: "agent-key", First: key, Last: key, What: "the agent's key"}}
}
