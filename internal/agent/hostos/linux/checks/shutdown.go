package checks

import "github.com/muster/muster/api"

// checkShutdown looks for what the kubelet needs to hear of a shutdown, and to hold it up.
func (h host) checkShutdown() api.HostCheck {
	const name, loss = "shutdown", ", so a shutdown gives pods neither their hooks nor their grace periods"
	switch {
	case !h.exists("/run/systemd/system"):
		return passed(name, "left to the host's init, which is not systemd")
	case !h.exists("/run/dbus/system_bus_socket"):
		return warning(name, "D-Bus does not run"+loss, "Install the package dbus, and restart the host.")
	case h.link("/etc/systemd/system/systemd-logind.service") == "/dev/null":
		return warning(name, "systemd-logind is masked"+loss, "Run `systemctl unmask systemd-logind`, and restart the host.")
	}
	return passed(name, "waits for pods")
}
