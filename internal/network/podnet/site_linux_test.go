package podnet

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// machine is a network namespace that lives as long as its test: a router, a host or a pod.
type machine struct {
	*testenv.Namespace
	t         testing.TB
	name      string
	addresses []netip.Prefix

	dirs directories
	plan *protocol.Node
}

func newMachine(t testing.TB, name string) *machine {
	return &machine{Namespace: testenv.NewNamespace(t, name), t: t, name: name}
}

func (m *machine) address(f family) netip.Addr { return f.pick(m.addresses).Addr() }

// site is a router with a segment for each rack. Like a real one, it knows no pod addresses and drops them.
type site struct {
	*machine
	hosts int
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return newRouter(t)
}

func newRouter(t testing.TB) *site {
	requireNetworkTools(t)
	s := &site{machine: newMachine(t, "router")}
	s.addresses = prefixes("10.77.1.1/24", "fd77:1::1/64")
	s.Sh(`cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding
		echo 0 >bridge/bridge-nf-call-iptables; echo 0 >bridge/bridge-nf-call-ip6tables
		for r in 1 2; do
			ip link add rack$r up address 02:00:00:00:00:0$r type bridge mcast_snooping 0
			ip addr add 10.77.$r.1/24 dev rack$r; ip addr add fd77:$r::1/64 dev rack$r
		done
		nft 'table inet edge { chain forward { type filter hook forward priority 0; fib saddr . iif oif missing drop; }; }'`)
	return s
}

// host adds a host with strict reverse path filtering, as most distributions have it.
func (s *site) host(rack int, of ...family) *machine {
	s.hosts++
	h := newMachine(s.t, fmt.Sprintf("h%d", s.hosts))
	dir := s.t.TempDir()
	h.dirs = directories{conf: dir + "/conf", data: dir + "/data", results: dir + "/results", run: dir + "/run", plugins: pluginDir}
	s.Sh("ip link add %[1]s up master rack%[2]d type veth peer name eth0 netns %[3]s", h.name, rack, h.Path())
	script := "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter; echo 0 >/proc/sys/net/ipv4/ip_forward; ip link set eth0 up"
	for _, f := range of {
		address := fmt.Sprintf("10.77.%d.%d/24", rack, 10+s.hosts)
		if f == ipv6 {
			address = fmt.Sprintf("fd77:%d::%d/64", rack, 10+s.hosts)
		}
		prefix := netip.MustParsePrefix(address)
		h.addresses = append(h.addresses, prefix)
		script += fmt.Sprintf("; ip addr add %s dev eth0; ip route add default via %s", prefix, gatewayOf(prefix))
	}
	h.Sh("%s", script)
	return h
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// plan gives hosts the plans of one cluster. All clusters have the same ranges.
func plan(of []family, hosts ...*machine) {
	var network protocol.Network
	peers := make([]protocol.Peer, len(hosts))
	for _, f := range of {
		pods, services, block := "10.244.0.0/16", "10.96.0.0/16", "10.244.%d.0/24"
		if f == ipv6 {
			pods, services, block = "fd44::/48", "fd96::/108", "fd44:0:0:%d::/64"
		}
		network.PodCIDRs = append(network.PodCIDRs, prefixes(pods)...)
		network.ServiceCIDRs = append(network.ServiceCIDRs, prefixes(services)...)
		for i, h := range hosts {
			peers[i] = protocol.Peer{Name: h.name, Addresses: h.addresses, PodCIDRs: append(peers[i].PodCIDRs, prefixes(fmt.Sprintf(block, i))...)}
		}
	}
	for i, h := range hosts {
		h.plan = &protocol.Node{ClusterUID: hosts[0].name, Self: peers[i], Peers: peers, Network: network}
	}
}

func cluster(of []family, hosts ...*machine) {
	hosts[0].t.Helper()
	plan(of, hosts...)
	for _, h := range hosts {
		h.apply()
	}
}

func (m *machine) apply() {
	m.t.Helper()
	m.Must(func() error { return m.dirs.apply(m.plan) })
}

// pod does what a container runtime does: it runs the real plugins as the host's conflist says, and keeps a record.
// Each host port leads to the pod's webPort.
func (m *machine) pod(name string, hostPorts ...int) *machine {
	m.t.Helper()
	pod := newMachine(m.t, name)
	var list struct{ Plugins []map[string]json.RawMessage }
	content, _ := os.ReadFile(m.dirs.conflistPath())
	if err := json.Unmarshal(content, &list); err != nil {
		m.t.Fatal(err)
	}
	var mappings []string
	for _, port := range hostPorts {
		mappings = append(mappings, fmt.Sprintf(`{"HostPort": %d, "ContainerPort": %d, "Protocol": "tcp", "HostIP": ""}`, port, webPort))
	}
	capabilities, result := `{"portMappings": [`+strings.Join(mappings, ",")+`]}`, "null"
	for _, plugin := range list.Plugins {
		plugin["cniVersion"], plugin["name"] = []byte(`"1.0.0"`), []byte(`"muster"`)
		plugin["runtimeConfig"], plugin["prevResult"] = []byte(capabilities), []byte(result)
		request, _ := json.Marshal(plugin)
		m.Must(func() (err error) {
			result, err = tool{input: string(request), env: []string{
				"CNI_COMMAND=ADD", "CNI_CONTAINERID=" + name, "CNI_IFNAME=eth0", "CNI_NETNS=" + pod.Path(), "CNI_PATH=" + m.dirs.plugins,
			}}.run(filepath.Join(m.dirs.plugins, strings.Trim(string(plugin["type"]), `"`)))
			return err
		})
	}
	var attached attachmentResult
	m.Must(func() error { return json.Unmarshal([]byte(result), &attached) })
	for _, ip := range attached.IPs {
		pod.addresses = append(pod.addresses, ip.Address)
	}
	record := fmt.Sprintf(`{"containerId": %q, "ifName": "eth0", "networkName": "muster", "capabilityArgs": %s, "result": %s}`, name, capabilities, result)
	m.Must(func() error {
		_ = os.MkdirAll(m.dirs.results, 0o755)
		return os.WriteFile(filepath.Join(m.dirs.results, "muster-"+name+"-eth0"), []byte(record), 0o644)
	})
	pod.serve(webPort)
	return pod
}

const (
	pluginDir = "/usr/lib/cni"
	webPort   = 8080
	// replySize fills many packets of the largest size.
	replySize = 64 << 10
)

// serve answers each connection with the machine's name and the address that it saw, padded to replySize.
func (m *machine) serve(ports ...int) {
	for _, port := range ports {
		for _, network := range []string{"tcp4", "tcp6"} {
			var listener net.Listener
			m.Must(func() (err error) {
				listener, err = net.Listen(network, fmt.Sprintf(":%d", port))
				return err
			})
			m.t.Cleanup(func() { _ = listener.Close() })
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					fmt.Fprintf(conn, "%-*s", replySize, m.name+" saw "+conn.RemoteAddr().(*net.TCPAddr).IP.String())
					_ = conn.Close()
				}
			}()
		}
	}
}

func (m *machine) fetch(address netip.Addr, port int, patience time.Duration) (reply string, err error) {
	err = m.Inside(func() error {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, uint16(port)).String(), patience)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		padded, err := io.ReadAll(conn)
		reply = strings.TrimSpace(string(padded))
		return err
	})
	return reply, err
}

// reaches checks that server answers at the address, and that it sees one of sources if any are given.
func (m *machine) reaches(server *machine, address netip.Addr, port int, sources ...netip.Addr) {
	m.t.Helper()
	reply, err := m.fetch(address, port, 20*time.Second)
	name, seen, _ := strings.Cut(reply, " saw ")
	if err != nil || name != server.name {
		m.t.Fatalf("%s does not reach %s at %s port %d: %q, %v", m.name, server.name, address, port, reply, err)
	}
	if len(sources) > 0 && !slices.Contains(sources, netip.MustParseAddr(seen)) {
		m.t.Errorf("%s sees %s as %s, want %v", server.name, m.name, seen, sources)
	}
}

func (m *machine) cannotReach(address netip.Addr, ports ...int) {
	m.t.Helper()
	for _, port := range ports {
		if reply, err := m.fetch(address, port, 150*time.Millisecond); err == nil {
			m.t.Errorf("%s reaches %s port %d: %s", m.name, address, port, reply)
		}
	}
}

// state is all of a host's network that Apply and Remove may change.
func (m *machine) state() string {
	return m.Sh(`ip -o link | cut -d' ' -f2,5; ip -br addr | cut -c1-16,32-; ip route show table all | sed 's/ linkdown//'; ip rule; ip -6 rule
		ip neigh show nud permanent | sort; nft -s list ruleset 2>/dev/null; ls %s %s 2>/dev/null | grep muster || true`, m.dirs.conf, m.dirs.results)
}
