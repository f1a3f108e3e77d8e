package checks

import "testing"

func TestAShutdownThatCannotWaitForPodsWarns(t *testing.T) {
	systemd, bus := files{"/run/systemd/system/unit": ""}, files{"/run/dbus/system_bus_socket": ""}
	expect(t, fakeHost(t).checkShutdown(), ok, "not systemd")
	expect(t, fakeHost(t, systemd).checkShutdown(), warns, "D-Bus does not run")
	expect(t, fakeHost(t, systemd, bus, files{"/etc/systemd/system/systemd-logind.service": "-> /dev/null"}).checkShutdown(), warns, "masked")
	expect(t, fakeHost(t, systemd, bus).checkShutdown(), ok, "waits for pods")
}
