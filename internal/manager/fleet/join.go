package fleet

import (
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func (f *Fleet) Join(r *http.Request, join protocol.Join) (protocol.Joined, error) {
	join.Name, join.Hardware = strings.ToLower(join.Name), boundHardware(join.Hardware)
	route.SetSubject(r.Context(), join.Name)
	if faults := (&api.Host{ObjectMeta: metav1.ObjectMeta{Name: join.Name}}).Validate(); len(faults) > 0 {
		return protocol.Joined{}, route.Errorf(http.StatusBadRequest, "%.80q cannot be a host's name: %s. Give the agent another with --name", join.Name, faults[0].Detail)
	}
	public, err := pki.ParsePublicKey(join.PublicKey)
	if err != nil {
		return protocol.Joined{}, route.Errorf(http.StatusBadRequest, "the agent's public key: %v", err)
	}
	var joined protocol.Joined
	err = f.Store.Update(r.Context(), func(tx *store.Tx) error {
		err := enrol(tx, join, pki.KeyFingerprint(public), pki.Fingerprint(f.Site.Authority(tx)))
		if err == nil {
			joined, err = f.Site.AgentCertificate(tx, record.Identities.Get(tx, join.Name), public)
		}
		return err
	})
	if err != nil {
		return protocol.Joined{}, err
	}
	f.Log.Info("host joined", "host", join.Name)
	return joined, nil
}

func enrol(tx *store.Tx, join protocol.Join, key, issuer string) error {
	bound, err := auth.SpendToken(tx, join.Token, join.Name, key, time.Now())
	if err != nil {
		return err
	}
	identity := &record.Identity{ObjectMeta: metav1.ObjectMeta{Name: join.Name}, Key: key, Hardware: join.Hardware}
	if old := record.Identities.Get(tx, join.Name); old != nil {
		if err := mayRejoin(tx, old, join, key, bound); err != nil || old.Key == key {
			return err
		}
		// Only a reinstall ends a quarantine.
		if join.Rejoins {
			identity.QuarantinedBy = old.QuarantinedBy
		}
	}
	if err := noteOrigin(tx, join); err != nil {
		return err
	}
	if record.AwaitsFormat(tx, 2) == nil {
		identity.Serial, identity.Issuer, identity.Renews = record.NewEnrolment(tx, join.Name), issuer, join.Renews
	}
	if err := record.Identities.Put(tx, identity); err != nil {
		return route.Errorf(http.StatusConflict, "host %q cannot join: %v. If its disk is a copy, run `muster agent uninstall` on it and enrol it afresh", join.Name, err)
	}
	host := record.Hosts.Get(tx, join.Name)
	if host == nil {
		host = &api.Host{
			ObjectMeta: metav1.ObjectMeta{Name: join.Name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now(), Generation: 1},
			Status:     api.HostStatus{Phase: api.HostPending},
		}
		if err := record.Hosts.Put(tx, host); err != nil {
			return err
		}
	}
	return record.AddEvent(tx, "Host", host, record.Event{Reason: "Joined", Message: "the agent joined"})
}

// noteOrigin has Muster forget the system that it installed if another is enrolled in its place, so that it never writes over that unasked.
func noteOrigin(tx *store.Tx, join protocol.Join) error {
	install := record.Installs.Get(tx, join.Name)
	token, _ := protocol.ParseToken(join.Token)
	switch {
	case install.IsUnderWay() && token.ID == install.Order.Attempt.TokenID():
		return nil
	case install.IsUnderWay():
		return route.Errorf(http.StatusConflict, "host %q is being installed. To enrol it by hand, first run `muster host install %[1]s --cancel`", join.Name)
	case install == nil || join.Rejoins:
		return nil
	}
	return record.Installs.Put(tx, &record.Install{ObjectMeta: install.ObjectMeta, LastErase: install.LastErase, NoKexec: install.NoKexec})
}

// mayRejoin admits a repeated join, and the same machine with a new key if an operator made a token for it by name.
// While a cluster holds the host, it must have kept its disk, and its old key must be revoked or come from a backup.
func mayRejoin(view store.View, old *record.Identity, join protocol.Join, key string, boundToken bool) error {
	refuse := func(why string) error {
		return route.Errorf(http.StatusConflict, "host %q is already enrolled, and %s", join.Name, why)
	}
	if why := old.Hardware.Differs(join.Hardware); why != "" {
		return refuse("this is another machine: " + why + ". Give this one another name, or first run `muster host forget " + join.Name + "`")
	}
	allocation, _ := record.HolderOf(view, join.Name)
	switch {
	case old.HasKey(key):
		return nil
	case old.Key == key:
		return refuse("this key of it was revoked. Run `muster host enroll ADDRESS`, whose agent makes another")
	case join.Rejoins && !old.Revoked && !record.IsUnverified(view, join.Name):
		return refuse("with another key. Run `muster host revoke " + join.Name + "`, and enrol it again")
	case join.Rejoins && !boundToken:
		return refuse("this token is not for it alone. Join with one from `muster token create --host " + join.Name + "`")
	case join.Rejoins:
		return nil
	case allocation != nil:
		return refuse("cluster " + allocation.Cluster + " holds it. If it was reinstalled, first run `muster host forget " + join.Name + "`")
	case !boundToken || len(old.Hardware.MACs) == 0:
		return refuse("with another key. If it was reinstalled, join with a token from `muster token create --host " + join.Name + "`, or delete the Host first")
	}
	return nil
}

func (f *Fleet) Enrolled(r *http.Request, _ route.None) (route.None, error) {
	_, err := f.Site.Agent(r)
	return route.None{}, err
}
