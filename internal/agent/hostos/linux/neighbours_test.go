//go:build linux

package linux

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestAHostFindsItsRoutersAndManagers(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip")
	machine := testenv.NewNamespace(t, "host")
	machine.Sh(`ip link add eth0 type veth peer name eth1 && ip link set eth0 up && ip link set eth1 up &&
		ip address add 192.0.2.7/24 dev eth0 && ip address add 198.51.100.7/24 dev eth1 && ip address add 2001:db8::7/64 dev eth0 &&
		ip route add default via 192.0.2.254 && ip -6 route add default via fe80::1 dev eth0 && ip route add 10.1.0.0/16 via 192.0.2.254 &&
		ip route add 10.2.0.0/16 nexthop via 192.0.2.2 nexthop via 192.0.2.3 && ip route add 10.3.0.0/16 via 198.51.100.1 table 7 &&
		ip route add 10.4.0.0/16 via inet6 2001:db8::1 dev eth0`)
	host := &Host{}
	host.Managers = []string{"https://203.0.113.9:7443", "203.0.113.9:7444", "[2001:db8:1::9]:7443", "127.0.0.1:7443"}
	var got string
	machine.Must(func() error {
		// The resolvers are this machine's own, and package dns tests how they are found.
		found := host.Network(t.Context())
		got = fmt.Sprint(found.Routers, found.Managers, found.Own)
		return nil
	})
	const want = "[192.0.2.254 192.0.2.2 192.0.2.3 198.51.100.1 2001:db8::1] [203.0.113.9 2001:db8:1::9] "
	if got != want+"[192.0.2.7 198.51.100.7 2001:db8::7]" && got != want+"[198.51.100.7 192.0.2.7 2001:db8::7]" {
		t.Errorf("got %s", got)
	}
}
