//go:build linux

package soak

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/testenv"
)

// place is how the packet filter knows a server on loopback: by its address where it is called, and by its group where it calls.
type place struct {
	address netip.Addr
	group   uint32
}

// network drops servers' packets, inside the test's own network namespace.
type network struct {
	t          *testing.T
	nft, table string
	places     []place
}

var lastGroup atomic.Uint32

func newNetwork(t *testing.T, servers int) *network {
	testenv.NeedRoot(t)
	n := &network{t: t, nft: testenv.Tool(t, "nft")}
	var marks string
	for _, address := range kvtest.Loopback(servers) {
		p := place{address, 50000 + lastGroup.Add(1)}
		n.places, marks = append(n.places, p), marks+fmt.Sprintf("meta skgid %d ct mark set %[1]d;\n", p.group)
	}
	n.table = fmt.Sprint("ip soak", n.places[0].group)
	n.run(`table %s {
		set callers { type mark; }
		set split { type ipv4_addr; }
		set isolated { type ipv4_addr; }
		chain calls { type filter hook output priority 0; ct direction reply return; %s }
		chain drops {
			type filter hook input priority 0;
			ct mark @callers drop
			ct mark != 0 ct original ip daddr @split drop
			ct original ip daddr @isolated drop
		}
	}`, n.table, marks)
	t.Cleanup(func() { n.run("delete table %s", n.table) })
	return n
}

func (n *network) run(format string, args ...any) {
	cmd := exec.Command(n.nft, "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format+"\n", args...))
	if output, err := cmd.CombinedOutput(); err != nil {
		n.t.Errorf("nft: %v: %s", err, output)
	}
}

// cut parts a server from the other servers and, if wholly, from agents and clients too.
func (n *network) cut(p place, wholly bool) (heal func()) {
	set := map[bool]string{false: "split", true: "isolated"}[wholly]
	change := func(verb string) {
		n.run("%s element %s callers { %d }\n%[1]s element %[2]s %[4]s { %s }", verb, n.table, p.group, set, p.address)
	}
	change("add")
	return func() { change("delete") }
}
