package gateway

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// withWeb adds a control plane, and a worker whose pod answers at port 80.
func (s *site) withWeb() (plane, worker *host) {
	plane, worker = s.controlPlane("c1"), s.host("w1", "general")
	worker.serve(worker.pod, 8080)
	s.service("web", worker)
	s.publish(80, api.ScopePublic, "web")
	return plane, worker
}

// knows waits until a client sends to a host what is for the floating address. The client sends nothing meanwhile,
// so only an announcement can have told it.
func (m *machine) knows(holder *host) {
	m.t.Helper()
	hardware := strings.Fields(holder.Sh("ip -br link show eth0"))[2]
	testenv.Eventually(m.t, m.name+" knows that "+holder.name+" has the address", func() error {
		if entry := m.Sh("ip neigh show %s", holder.site.front.Address); !strings.Contains(entry, hardware) {
			return fmt.Errorf("it has %q", entry)
		}
		return nil
	})
}

// votesFor waits until a host with one rival has sent that long's worth of beats. It has then had that long on its own clock.
func (h *host) votesFor(length time.Duration) {
	h.t.Helper()
	h.Sh("nft 'table inet beats { chain out { type filter hook output priority 0; udp dport %d counter; }; }'", protocol.ElectionPort)
	defer h.Sh("nft delete table inet beats")
	testenv.Until(h.t, h.name+" has voted for "+length.String(), func() bool {
		_, counter, _ := strings.Cut(h.Sh("nft list table inet beats"), "packets ")
		beats, _ := strconv.Atoi(strings.Fields(counter)[0])
		return beats > int(length/election.Beat)
	})
}

func TestAddressLeavesAHolderThatFailsAndDoesNotReturn(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site) {
		s.withWeb()
		s.gateway("g1")
		s.gateway("g2")
		s.apply()
		for _, fault := range []struct {
			name        string
			begin, mend func(*host)
		}{
			{"hangs", func(h *host) { h.signal(syscall.SIGSTOP) }, func(h *host) { h.signal(syscall.SIGCONT) }},
			{"is cut off", (*host).cut, (*host).heal},
			{"loses its carrier", func(h *host) { s.router.Sh("ip link set %s-port down", h.name) }, func(h *host) { s.router.Sh("ip link set %s-port up", h.name) }},
			{"is killed", func(h *host) { h.signal(syscall.SIGKILL) }, (*host).run},
		} {
			t.Log("the holder " + fault.name)
			old := s.holder()
			s.client.reaches("tcp", s.at(80), "w1:8080")
			s.outside.reaches("tcp", s.at(80), "w1:8080")
			fault.begin(old)
			next := s.holder(old)
			s.client.knows(next)
			s.router.knows(next)
			s.outside.reaches("tcp", s.at(80), "w1:8080")

			fault.mend(old)
			s.apply()
			old.votesFor(election.Silence + 2*election.Beat)
			if s.holder() != next {
				t.Fatalf("%s has taken the address back", old.name)
			}
			s.client.knows(next)
		}
	})
}

func TestAddressIsNeverASource(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site) {
		s.withWeb()
		g := s.gateway("g1")
		s.apply()
		s.holder()
		for _, to := range []*machine{s.client, s.outside} {
			if route := g.Sh("ip route get %s", to.address); !strings.Contains(route, "src "+g.address.String()+" ") {
				t.Errorf("the route to %s is %s", to.name, route)
			}
		}
		if address := g.Sh("ip -o addr show to %s", s.front.Address); !strings.Contains(address, "deprecated") {
			t.Errorf("an agent would report %s as the host's own", address)
		}
	})
}

func TestYieldingHolderHandsOverAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, ipv4)
	plane, _ := s.withWeb()
	old := s.gateway("g1")
	s.apply()

	t.Log("it keeps the address while its successor cannot reach the API, though it does not know of that host yet")
	next := s.gateway("g2")
	plane.Sh("nft 'table inet test { chain in { type filter hook input priority 0; ip saddr %s reject; }; }'", next.address)
	s.front.Candidates = []protocol.Candidate{{Name: old.name, Yielding: true}}
	old.configure()
	s.front.Candidates = append(s.front.Candidates, protocol.Candidate{Name: next.name})
	next.configure()
	next.run()
	next.votesFor(2 * election.Silence)
	if err := next.probe(); err == nil || s.holder() != old {
		t.Fatalf("%s holds the address, and the successor says %v", s.holder().name, err)
	}

	t.Log("the successor is ready only once it has the address")
	plane.Sh("nft delete table inet test")
	testenv.Eventually(t, "the successor is ready", next.probe)
	s.holder(old)
	s.client.reaches("tcp", s.at(80), "w1:8080")

	for h, signal := range map[*host]syscall.Signal{old: syscall.SIGTERM, next: syscall.SIGKILL} {
		h.signal(signal)
		_, _ = h.process.Process.Wait()
		h.Must(func() error { return Remove(h.configPath()) })
		if tables := h.Sh("nft list tables"); h.hasAddress() || strings.Contains(tables, forward.TableName) {
			t.Errorf("%s has the address (%t) or its rules: %s", h.name, h.hasAddress(), tables)
		}
	}
}
