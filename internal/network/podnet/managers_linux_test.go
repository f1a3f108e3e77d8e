package podnet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestNetworkManagersAreToldOnceAndForgetAtTheWipe(t *testing.T) {
	h, programs := newRouter(t).host(1, ipv4), t.TempDir()
	for _, name := range []string{"networkctl", "nmcli"} {
		h.Must(func() error {
			return os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\necho "+name+" $* >>"+programs+"/calls"), 0o755)
		})
	}
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	h.Sh("mkdir -p %s/NetworkManager/devices", h.dirs.run)
	h.Must(h.dirs.wardOffManagers)
	h.Must(h.dirs.wardOffManagers)
	if calls, files := h.Sh("cat %s/calls", programs), h.Sh("find %s -type f", h.dirs.run); calls != "nmcli general reload conf\n" || strings.Count(files, "muster") != 3 {
		t.Errorf("want three files, and only the one that runs reloaded, once:\n%s%s", calls, files)
	}
	h.Must(h.dirs.remove)
	if files := h.Sh("find %s -type f", h.dirs.run); files != "" {
		t.Errorf("these are left: %s", files)
	}
}

// These write to /etc and /run, so they are for a container that is thrown away afterwards.
func TestRealNetworkManagersLeaveThePodNetworkAlone(t *testing.T) {
	if os.Getenv("MUSTER_THROWAWAY_HOST") == "" {
		t.Skip("set MUSTER_THROWAWAY_HOST=1 in a container whose networkd and NetworkManager may be reconfigured")
	}
	// Each is set up to manage every Ethernet link, and its uplink has one more address by which to tell that it is done.
	for name, c := range map[string]struct{ configure, program string }{
		"networkd": {`cd /etc/systemd/network; printf '[Match]\nType=ether bridge vxlan\nName=!eth0\n[Network]\nLinkLocalAddressing=no' >90-all.network
			printf '[Match]\nName=eth0\n[Network]\nLinkLocalAddressing=no\nAddress=10.77.1.11/24\nAddress=192.0.2.1/32\nGateway=10.77.1.1' >50-uplink.network`, "/usr/lib/systemd/systemd-networkd"},
		"NetworkManager": {`cd /etc/NetworkManager; printf '[device-all]\nmatch-device=interface-name:eth0\nmanaged=1\nkeep-configuration=no' >conf.d/all.conf; umask 077
			printf '[connection]\nid=up\ntype=ethernet\ninterface-name=eth0\n[ipv4]\nmethod=manual\naddress1=10.77.1.11/24,10.77.1.1\naddress2=192.0.2.1/32' >system-connections/up`,
			"/usr/sbin/NetworkManager --no-daemon"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Need(t, "dbus-daemon", strings.Fields(c.program)[0])
			s := newRouter(t)
			h, near, far := s.host(1, ipv4), s.host(1, ipv4), s.host(2, ipv4)
			h.dirs.run = "/run"
			restart := func() {
				h.Sh(`if [ -e /run/manager.pid ]; then pid=$(cat /run/manager.pid); kill $pid; while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep .1; done; fi
					ip addr del 192.0.2.1/32 dev eth0 || true
					unshare --mount sh -ec 'mount -t sysfs -o ro sysfs /sys; exec %s' >>/run/manager.log 2>&1 & echo $! >/run/manager.pid
					timeout 60 sh -c 'until ip addr | grep -q 192.0.2.1; do sleep .1; done' || cat /run/manager.log /missing >&2`, c.program)
			}
			h.Sh("mkdir -p /run/dbus /run/systemd; dbus-daemon --system --fork || true; %s", c.configure)
			restart()
			defer h.Sh("kill $(cat /run/manager.pid); rm /run/manager.pid")
			h.Must(h.dirs.wardOffManagers)
			cluster(onlyIPv4, h, near, far)
			defer h.Must(h.dirs.remove)
			web, others := h.pod("web"), []*machine{near.pod("near"), far.pod("far")}
			const state = "ip route show table all proto 109; ip rule; ip -4 -br addr show muster0; bridge link | grep -c muster0"
			before := h.Sh(state)
			restart()
			for _, other := range others {
				other.reaches(web, web.address(ipv4), webPort)
			}
			if after := h.Sh(state); after != before {
				t.Errorf("before its restart:\n%safter:\n%s", before, after)
			}
		})
	}
}
