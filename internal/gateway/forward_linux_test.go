package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

var transports = []string{"tcp", "udp"}

// over returns a client that uses a connection which was made in another namespace.
func over(conn net.Conn, security *tls.Config) *http.Client {
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: dial, TLSClientConfig: security}}
}

// apiServers returns the names of the API servers that a number of new connections lead to.
func (s *site) apiServers(from *machine) (names []string, err error) {
	ca, _ := s.ca.Authority()
	for range 20 {
		conn, err := from.dial("tcp", s.at(apiPort), time.Second)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		response, err := over(conn, &tls.Config{RootCAs: ca.Pool()}).Get("https://" + s.at(apiPort).String())
		if err != nil {
			return nil, err
		}
		name, _ := io.ReadAll(response.Body)
		names = append(names, string(name))
		_ = response.Body.Close()
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (s *site) awaitAPIServers(from *machine, want ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%s reaches exactly %v", from.name, want), func() error {
		if names, err := s.apiServers(from); !slices.Equal(names, want) {
			return fmt.Errorf("it reaches %v: %w", names, err)
		}
		return nil
	})
}

func TestAPIPortLeadsToReadyServers(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site) {
		c1, c2, g := s.controlPlane("c1"), s.controlPlane("c2"), s.gateway("g1")
		s.apply()
		for _, from := range []*machine{s.outside, s.client, g.machine, c1.machine} {
			s.awaitAPIServers(from, "c1", "c2")
		}
		c1.unready.Store(true)
		s.awaitAPIServers(s.client, "c2")
		open, err := s.client.dial("tcp", s.at(apiPort), time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		defer open.Close()
		c2.cut()
		c1.unready.Store(false)
		s.awaitAPIServers(s.client, "c1")
		if _, err := ask(open, time.Minute); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("a client is left waiting for a dead API server: %v", err)
		}

		s.front.APIScope = api.ScopeSite
		s.apply()
		s.awaitAPIServers(s.client, "c1")
		s.awaitAPIServers(c1.machine, "c1")
		if _, err := s.outside.dial("tcp", s.at(apiPort), 200*time.Millisecond); err == nil {
			t.Error("a client outside the site reaches the API")
		}

		c1.unready.Store(true)
		testenv.Eventually(t, "the gateway says that no API server is ready", func() error {
			if g.probe() == nil {
				return errors.New("it is ready")
			}
			return nil
		})
	})
}

// withPorts publishes a port of every kind.
func (s *site) withPorts() {
	_, w1 := s.withWeb()
	w2 := s.host("w2", "general")
	w2.serve(w2.pod, 8080)
	for _, worker := range []*host{w1, w2} {
		worker.serve(worker.address, 9000)
		worker.serve(worker.address, 9001)
	}
	s.service("both", w1, w2)
	s.publish(81, api.ScopeSite, "both")
	s.publish(82, api.ScopePublic, "missing")
	balanced := s.service("balanced", w2)
	balanced.Sources = []netip.Prefix{netip.PrefixFrom(s.outside.address, s.hostBits), netip.PrefixFrom(s.outside.address, s.hostBits+1)}
	balanced.Sticky = true
	for i := range balanced.Ports {
		balanced.Ports[i].Number, balanced.Ports[i].Granted = 83, true
	}
	s.front.Ranges = []api.PortRange{api.PortRange{From: 9000, To: 9001}.Filled(), api.PortRange{From: 9000, To: 9001, Protocol: api.UDP}.Filled()}
	s.front.Jump = &protocol.Jump{Port: 2222}
}

func TestPortsLeadWhereTheyShouldForWhomTheyShould(t *testing.T) {
	for _, mode := range []api.EndpointMode{api.EndpointFloating, api.EndpointHosts} {
		t.Run(string(mode), func(t *testing.T) {
			inBothFamilies(t, func(t *testing.T, s *site) {
				s.withPorts()
				g := s.gateway("g1")
				g.serve(g.address, protocol.JumpPort)
				g.serve(g.address, 5000)
				at := s.at
				if mode == api.EndpointHosts {
					s.front.Address, at = netip.Addr{}, func(port uint16) netip.AddrPort { return netip.AddrPortFrom(g.address, port) }
				}
				s.apply()
				for _, transport := range transports {
					s.outside.reaches(transport, at(80), "w1:8080")
					g.reaches(transport, at(80), "w1:8080")
					s.client.reaches(transport, at(81), "w1:8080", "w2:8080")
					s.outside.cannotReach(transport, at(81))
					s.outside.reaches(transport, at(83), "w2:8080")
					s.client.cannotReach(transport, at(83))
					s.outside.reaches(transport, at(9001), "w1:9001", "w2:9001")
					s.outside.reaches(transport, netip.AddrPortFrom(g.address, 5000), "g1:5000")
					if _, err := s.client.fetch(transport, at(82), time.Minute); !errors.Is(err, syscall.ECONNREFUSED) {
						t.Errorf("a %s port without backends is not refused: %v", transport, err)
					}
				}
				s.outside.reaches("tcp", at(2222), "g1:7448")
				s.client.cannotReach("tcp", at(protocol.JumpPort))
				s.client.cannotReach("tcp", netip.AddrPortFrom(g.address, protocol.JumpPort))
				if mode == api.EndpointFloating {
					s.client.cannotReach("tcp", at(5000))
				}

				t.Log("the gateway is no way to the pods")
				pod := s.cluster.Services[0].Ports[0].Endpoints[0].Address
				s.client.Sh("ip route add %s via %s", s.pods, g.address)
				s.client.cannotReach("tcp", pod)
			})
		})
	}
}

func TestClientThatDialledADeadBackendIsLedToTheNext(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "conntrack")
	s := newSite(t, ipv4)
	s.withWeb()
	dead := s.host("w2", "general")
	dead.cut()
	s.service("dead", dead)
	s.publish(80, api.ScopePublic, "dead")
	g := s.gateway("g1")
	s.apply()
	g.Sh("ip neigh replace %s lladdr 02:00:00:00:00:99 dev eth0", dead.address)
	answer := make(chan string)
	go func() {
		server, _ := s.client.fetch("tcp", s.at(80), time.Minute)
		answer <- server
	}()
	testenv.Eventually(t, "the client has dialled", func() error {
		if !strings.Contains(g.Sh("conntrack -L"), "dport=80 [UNREPLIED]") {
			return errors.New("the gateway has seen nothing")
		}
		return nil
	})
	s.publish(80, api.ScopePublic, "web")
	s.apply()
	if server := <-answer; server != "w1:8080" {
		t.Errorf("the answer is %q", server)
	}
}

func answers(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if answer, err := ask(conn, time.Minute); answer != want {
		t.Fatalf("an open connection to %s answers %q, want %q: %v", conn.RemoteAddr(), answer, want, err)
	}
}

func TestChangesDisturbOnlyWhatTheyAreAbout(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site) {
		s.withPorts()
		s.publish(84, api.ScopePublic, "web")
		s.publish(85, api.ScopePublic, "web")
		g := s.gateway("g1")
		s.apply()
		s.outside.reaches("tcp", s.at(80), "w1:8080")
		stream, _ := s.outside.open("tcp", s.at(80))
		datagrams, _ := s.outside.open("udp", s.at(80))
		ranged, worker := s.outside.open("udp", s.at(9000))
		removed, _ := s.outside.open("tcp", s.at(84))
		narrowed, _ := s.outside.open("tcp", s.at(85))
		admitted, _ := s.client.open("tcp", s.at(85))

		s.publish(80, api.ScopePublic, "balanced")
		s.publish(84, "", "")
		s.publish(85, api.ScopeSite, "web")
		s.apply()
		s.outside.reaches("tcp", s.at(80), "w2:8080")
		answers(t, stream, "w1:8080")
		answers(t, datagrams, "w2:8080")
		answers(t, ranged, worker)
		answers(t, admitted, "w1:8080")
		s.outside.cannotReach("tcp", s.at(84))
		for _, conn := range []net.Conn{removed, narrowed} {
			if answer, err := ask(conn, 200*time.Millisecond); err == nil {
				t.Errorf("%s still answers at %s", answer, conn.RemoteAddr())
			}
		}

		t.Log("a gateway restarts with the API down")
		g.signal(syscall.SIGKILL)
		_, _ = g.process.Process.Wait()
		answers(t, stream, "w1:8080")
		g.run()
		s.apply()
		answers(t, stream, "w1:8080")

		t.Log("its file is damaged, and its rules are deleted")
		if err := os.WriteFile(g.configPath(), []byte("{"), 0o600); err != nil {
			t.Fatal(err)
		}
		g.Sh("nft delete table inet %s", forward.TableName)
		s.outside.reaches("tcp", s.at(80), "w2:8080")
		answers(t, stream, "w1:8080")
	})
}
