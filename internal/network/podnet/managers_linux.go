package podnet

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/durable"
)

const dropInHeader = "# Written by Muster for as long as this host belongs to a cluster.\n"

// ownLinks are Muster's, and the host's ends of pods' links as the bridge plugin names them.
var ownLinks = []string{Bridge, Tunnel, "veth????????"}

// networkManager is a program that manages a host's links, and removes what it has not put there.
type networkManager struct {
	// reload is the command that has it read its files, if running is there. Paths are below /run.
	reload  []string
	running string
	files   map[string]string
}

var networkManagers = []networkManager{
	{
		reload: []string{"networkctl", "reload"}, running: "systemd/netif/state",
		files: map[string]string{
			// It reads this only when it starts, which is also when it would remove them.
			"systemd/networkd.conf.d/muster.conf": "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n",
			// A file that matches all Ethernet links would have it take pods off their bridge. The first match counts.
			"systemd/network/00-muster.network": "[Match]\nName=" + strings.Join(ownLinks, " ") + "\n[Link]\nUnmanaged=yes\n",
		},
	},
	{
		reload: []string{"nmcli", "general", "reload", "conf"}, running: "NetworkManager/devices",
		files: map[string]string{
			"NetworkManager/conf.d/00-muster.conf": "[device-muster]\nmatch-device=interface-name:" + strings.Join(ownLinks, ";interface-name:") + "\nmanaged=0\n",
		},
	},
}

// WardOffManagers tells networkd and NetworkManager, where they are installed, to leave the pod network alone. It goes before Apply.
// They can be told nothing about the floating address, and NetworkManager nothing about routes over the uplink, so those are repaired instead.
func WardOffManagers() error { return standard.wardOffManagers() }

func (d directories) wardOffManagers() error {
	var errs []error
	for _, manager := range networkManagers {
		written := false
		for name, content := range manager.files {
			path := filepath.Join(d.run, name)
			if have, _ := os.ReadFile(path); string(have) == dropInHeader+content || !installed(manager.reload[0]) {
				continue
			}
			errs = append(errs, durable.Write(path, []byte(dropInHeader+content), 0o644))
			written = true
		}
		if _, err := os.Stat(filepath.Join(d.run, manager.running)); written && err == nil {
			// It fails if the program has been stopped, which then reads the files when it starts.
			_, _ = tool{}.run(manager.reload[0], manager.reload[1:]...)
		}
	}
	return errors.Join(errs...)
}

func (d directories) removeDropIns() (err error) {
	for _, manager := range networkManagers {
		for name := range manager.files {
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.run, name)))
		}
	}
	return err
}
