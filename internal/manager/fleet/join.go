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

func (f *Fleet) join(r *http.Request, join protocol.Join) (protocol.Joined, error) {
	join.Name, join.Hardware = strings.ToLower(join.Name), boundHardware(join.Hardware)
	route.SetSubject(r.Context(), join.Name)
	if faults := (&api.Host{ObjectMeta: metav1.ObjectMeta{Name: join.Name}}).Validate(); len(faults) > 0 {
		return protocol.Joined{}, route.Errorf(http.StatusBadRequest, "%.80q cannot be a host's name: %s. Give the agent another with --name", join.Name, faults[0].Detail)
	}
	public, err := pki.ParsePublicKey(join.PublicKey)
	if err != nil {
		return protocol.Joined{}, route.Errorf(http.StatusBadRequest, "the agent's public key: %v", err)
	}
	key := pki.KeyFingerprint(public)
	if err := f.Store.Update(r.Context(), func(tx *store.Tx) error { return enrol(tx, join, key) }); err != nil {
		return protocol.Joined{}, err
	}
	f.Log.Info("host joined", "host", join.Name)
	certificate, err := f.Site.AgentCertificate(join.Name, public)
	return protocol.Joined{Certificate: certificate}, err
}

func enrol(tx *store.Tx, join protocol.Join, key string) error {
	bound, err := auth.SpendToken(tx, join.Token, join.Name, key, time.Now())
	if err != nil {
		return err
	}
	if old := record.Identities.Get(tx, join.Name); old != nil {
		if err := mayRejoin(tx, old, join, key, bound); err != nil || old.Key == key {
			return err
		}
	}
	err = record.Identities.Put(tx, &record.Identity{ObjectMeta: metav1.ObjectMeta{Name: join.Name}, Key: key, Hardware: join.Hardware})
	if err != nil {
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

// mayRejoin admits a repeated join, and the same machine with a fresh disk if an operator made a token for it by name.
func mayRejoin(view store.View, old *record.Identity, join protocol.Join, key string, boundToken bool) error {
	refuse := func(why string) error {
		return route.Errorf(http.StatusConflict, "host %q is already enrolled, and %s", join.Name, why)
	}
	if why := old.Hardware.Differs(join.Hardware); why != "" {
		return refuse("this is another machine: " + why + ". Give this one another name, or first run `muster host forget " + join.Name + "`")
	}
	allocation, _ := record.HolderOf(view, join.Name)
	switch {
	case old.Key == key:
		return nil
	case allocation != nil:
		return refuse("cluster " + allocation.Cluster + " holds it. If it was reinstalled, first run `muster host forget " + join.Name + "`")
	case !boundToken || len(old.Hardware.MACs) == 0:
		return refuse("with another key. If it was reinstalled, join with a token from `muster token create --host " + join.Name + "`, or delete the Host first")
	}
	return nil
}

func (f *Fleet) enrolled(r *http.Request, _ route.None) (route.None, error) {
	_, err := f.Site.Agent(r)
	return route.None{}, err
}
