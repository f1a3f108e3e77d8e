package installers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// mostDiscovered bounds what strangers on the boot network can add to the store.
const mostDiscovered = 1000

func discoveredName(mac string) string { return "m-" + strings.ReplaceAll(mac, ":", "") }

// mayDiscover reports whether a card is unknown, or that of a host which waits to be accepted.
func mayDiscover(view store.View, mac string) bool {
	site := record.SiteConfigs.Get(view, api.SiteConfigName)
	if site == nil || !site.Spec.Provisioning.Discover || mac == "" || record.Frozen(view) {
		return false
	}
	name, known := discoveredName(mac), record.HostsWithCard(view, mac)
	if record.Hosts.Get(view, name) != nil {
		return slices.Equal(known, []string{name}) && record.EditInstall(view, name).Discovered
	}
	return len(known) == 0 && record.CountDiscovered(view) < mostDiscovered
}

// discover makes a Host of an unknown machine. Its installer waits, so that installing it takes no further boot.
func discover(tx *store.Tx, report protocol.InstallerReport) error {
	if !mayDiscover(tx, report.MAC) {
		return nil
	}
	install := record.EditInstall(tx, discoveredName(report.MAC))
	host := record.Hosts.Get(tx, install.Name)
	if host == nil {
		host = &api.Host{
			ObjectMeta: metav1.ObjectMeta{Name: install.Name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now(), Generation: 1},
			Spec:       api.HostSpec{Boot: api.HostBoot{MAC: report.MAC, Method: api.BootNetwork}},
			Status:     api.HostStatus{Phase: api.HostDiscovered},
		}
		event := record.Event{Reason: "Discovered", Message: "an unknown machine booted from the network by " + report.MAC}
		if err := cmp.Or(record.Hosts.Put(tx, host), record.AddEvent(tx, "Host", host, event)); err != nil {
			return err
		}
	} else if time.Since(install.Met) < rediscoverAfter {
		return nil
	}
	install.Discovered, install.MACs, install.Facts, install.Met = true, []string{report.MAC}, report.Facts, time.Now()
	install.Installer, install.Uplink, install.BootedBy = hashOf(report.Secret), protocol.Uplink{MACs: install.MACs}, ""
	return record.Installs.Put(tx, install)
}

// rediscoverAfter bounds the writes for a discovered host, as when two machines have its MAC.
const rediscoverAfter = time.Minute
