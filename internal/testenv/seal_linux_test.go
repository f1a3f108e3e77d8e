package testenv

import (
	"net"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestMain(m *testing.M) { Main(m) }

func TestSealedProcessHasOnlyLoopback(t *testing.T) {
	NeedRoot(t)
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		t.Fatal(err)
	}
	for _, route := range routes {
		if route.LinkIndex != 1 {
			t.Errorf("a route leads out: %v", route)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatalf("loopback is not up: %v", err)
	}
	conn.Close()
}
