package e2e

import (
	"strings"
	"testing"
)

func TestFrontDoor(t *testing.T) {
	l := simulatedLab(t, 1, "--managers", "3")
	// Each command is a new connection, so a door that still used the lost manager would fail one of them.
	servesWithout := func(lost string) {
		t.Helper()
		eventually(t, "the door serves without "+lost, func() error {
			for range 12 {
				if err := l.tryMuster("get", "hosts", "--request-timeout", "5s").err(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	awaitMembers := func() {
		t.Helper()
		says(t, "m1 m2 m3", func() result { return l.tryMuster("get", "members", "-o", "jsonpath={.items[*].metadata.name}") })
	}
	awaitMembers()
	l.muster("lab", "pause", "m1")
	servesWithout("m1")
	l.muster("lab", "resume", "m1")
	awaitMembers()
	l.muster("lab", "kill", "m2")
	servesWithout("m2")

	bootstrap := l.muster("gateway", "envoy-bootstrap", "--cluster", "shop=192.0.2.1", "--managers", "192.0.2.2:7443")
	for _, want := range []string{"default/shop=192.0.2.1", "BEGIN CERTIFICATE", "PRIVATE KEY", "port_value"} {
		if !strings.Contains(bootstrap, want) {
			t.Errorf("the bootstrap lacks %q", want)
		}
	}
	l.refused(l.tryMuster("gateway", "envoy-bootstrap", "--cluster", "shop", "--cluster", "bank", "--managers", "all"), 2, "an address of its own", "IP:PORT")
	l.refused(l.tryMuster("gateway", "--listen", "443", "--server", "http://m1"), 2, "--listen", "--server")
}
