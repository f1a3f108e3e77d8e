package app

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// Runs repeat unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func want(app string, port int32, transport api.Protocol) protocol.PublishedPort {
	declared := api.Port{Port: port, Protocol: transport, Scope: api.ScopePublic}
	return protocol.PublishedPort{Port: protocol.Port{Number: uint16(port), Protocol: transport}, Service: app, ServicePort: protocol.ServicePortName(app, declared)}
}

func nothingReserved(protocol.Port) bool { return false }

func TestNumbering(t *testing.T) {
	type ports = []protocol.PublishedPort
	web := want("web", 80, api.TCP)
	for name, c := range map[string]struct {
		earlier, wanted ports
		numbers         string
	}{
		"the container's own":           {wanted: ports{web}, numbers: "[80]"},
		"never 22":                      {wanted: ports{want("a", 22, api.TCP), want("a", 22, api.UDP)}, numbers: "[1025 1025]"},
		"TCP and UDP count apart":       {wanted: ports{web, want("b", 80, api.UDP)}, numbers: "[80 80]"},
		"two new ports in one request":  {earlier: ports{web}, wanted: ports{web, want("b", 80, api.TCP), want("b", 22, api.TCP)}, numbers: "[80 1025 1026]"},
		"in the order declared":         {wanted: ports{want("a", 22, api.TCP), want("a", 1025, api.TCP)}, numbers: "[1025 1026]"},
		"a held number beats a new one": {earlier: ports{web}, wanted: ports{want("a", 80, api.TCP), web}, numbers: "[1025 80]"},
		"no move to a freed number":     {earlier: ports{web, want("b", 80, api.TCP)}, wanted: ports{want("b", 80, api.TCP)}, numbers: "[1025]"},
		"a freed number is reused":      {earlier: ports{web}, wanted: ports{want("b", 80, api.TCP)}, numbers: "[80]"},
	} {
		var numbers []uint16
		for _, port := range number(number(nil, c.earlier, nothingReserved), c.wanted, nothingReserved) {
			numbers = append(numbers, port.Number)
		}
		if fmt.Sprint(numbers) != c.numbers {
			t.Errorf("%s: got %v, want %s", name, numbers, c.numbers)
		}
	}
}

func TestTheLastNumberIsGivenOnce(t *testing.T) {
	got := number(nil, []protocol.PublishedPort{want("a", 80, api.TCP), want("b", 80, api.TCP)}, func(p protocol.Port) bool { return p.Number != 65535 })
	if len(got) != 1 || got[0].Number != 65535 {
		t.Fatalf("got %+v", got)
	}
}

func TestNumbersFollowTheRuleThroughAnyChanges(t *testing.T) {
	numbers := rapid.SampledFrom([]int32{22, 80, 1025, 1026, 1027, 1029, 8080})
	ports := rapid.Custom(func(t *rapid.T) protocol.PublishedPort {
		return want(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "app"), numbers.Draw(t, "port"), rapid.SampledFrom([]api.Protocol{api.TCP, api.UDP}).Draw(t, "protocol"))
	})
	rapid.Check(t, func(t *rapid.T) {
		var held []protocol.PublishedPort
		for range 6 {
			wanted, reserved := rapid.SliceOfDistinct(ports, targetOf).Draw(t, "wanted"), rapid.SliceOfN(numbers, 0, 2).Draw(t, "reserved")
			unavailable := func(p protocol.Port) bool { return slices.Contains(reserved, int32(p.Number)) }
			got := number(held, wanted, unavailable)
			if len(got) != len(wanted) {
				t.Fatalf("%d ports got %d numbers", len(wanted), len(got))
			}
			heldAt := func(port protocol.PublishedPort) int {
				return slices.IndexFunc(held, func(h protocol.PublishedPort) bool { return targetOf(h) == targetOf(port) })
			}
			for i, port := range wanted {
				expected := port.Port
				isTaken := func() bool {
					for j, other := range got {
						if j != i && other.Port == expected && (j < i || heldAt(other) >= 0) {
							return true
						}
					}
					return expected.Number == 22 || unavailable(expected)
				}
				if at := heldAt(port); at >= 0 {
					expected = held[at].Port
				} else if isTaken() {
					for expected.Number = 1025; isTaken(); {
						expected.Number++
					}
				}
				if got[i].Port != expected || targetOf(got[i]) != targetOf(port) {
					t.Fatalf("%+v became %+v, not %+v", port, got[i], expected)
				}
				if slices.ContainsFunc(got[:i], func(other protocol.PublishedPort) bool { return other.Port == expected }) {
					t.Fatalf("%+v is given twice", expected)
				}
			}
			held = got
		}
	})
}
