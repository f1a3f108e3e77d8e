package baseline

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// files maps paths to contents. A path that ends in a slash is a directory.
type files map[string]string

type machine struct {
	Machine
	t *testing.T
}

func newMachine(t *testing.T, has files) machine {
	m := machine{Machine{Root: t.TempDir(), Dir: "/node"}, t}
	m.write(files{"/etc/": "", "/opt/": "", "/run/": "", "/var/lib/": "", "/var/log/": "", "/sys/class/net/": ""})
	m.write(has)
	return m
}

func (m machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) write(all files) {
	for path, content := range all {
		dir, name := filepath.Split(path)
		if m.must(os.MkdirAll(m.at(dir), 0o755)); name != "" {
			m.must(os.WriteFile(m.at(path), []byte(content), 0o644))
		}
	}
}

func (m machine) state() files {
	all := files{}
	m.must(fs.WalkDir(os.DirFS(m.Root), ".", func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(m.at(path))
		all["/"+path] = strings.TrimSpace(string(content))
		return err
	}))
	return all
}

// wipe is cut off once after Restore, and run once more when it is done.
func (m machine) wipe() {
	m.must(os.RemoveAll(m.at("/var/lib/kubelet")))
	m.must(m.Restore(os.RemoveAll))
	m.must(m.Restore(os.RemoveAll))
	m.must(os.RemoveAll(m.at("/run/muster")))
	m.must(os.RemoveAll(m.at(m.Dir)))
	m.must(m.Restore(os.RemoveAll))
}

func (m machine) want(state files) {
	m.t.Helper()
	if diff := cmp.Diff(state, m.state()); diff != "" {
		m.t.Error(diff)
	}
}

func TestAWipePutsBackSettingsAndDirectories(t *testing.T) {
	m := newMachine(t, files{
		"/proc/sys/kernel/panic": "0", "/proc/sys/kernel/panic_on_oops": "0", "/proc/sys/vm/overcommit_memory": "2", "/proc/sys/vm/panic_on_oom": "1",
		"/var/lib/kubelet/": "", "/var/lib/cni/results/podman-1": "theirs",
	})
	before := m.state()
	m.must(m.Take(false))
	m.write(files{
		"/proc/sys/kernel/panic": "10", "/proc/sys/kernel/panic_on_oops": "1", "/proc/sys/vm/overcommit_memory": "1", "/proc/sys/vm/panic_on_oom": "0",
		"/etc/cni/net.d/00-multus.conf": "the tenant's", "/run/netns/cni-1": "", "/run/containerd/s/": "", "/var/lib/cni/results/muster-2": "",
	})
	// The agent restarts.
	m.must(m.Take(true))
	m.wipe()
	m.want(before)
}

func TestTheSocketsOfDeadShimsGoAndThoseOfAnotherContainerdStay(t *testing.T) {
	m := newMachine(t, nil)
	before := m.state()
	m.must(m.Take(false))
	m.write(files{"/run/containerd/s/": ""})
	// A socket's path may have only 108 bytes.
	t.Chdir(m.Root)
	m.Root = "."
	shim := func(name string) *net.UnixListener {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: m.at(shimSockets, name)})
		m.must(err)
		listener.SetUnlinkOnClose(false)
		return listener
	}
	m.must(shim("killed").Close())
	dockers := shim("dockers")
	m.must(m.Restore(os.RemoveAll))
	if left := m.entries(shimSockets); !slices.Equal(left, []string{shimSockets + "/dockers"}) {
		t.Errorf("the sockets left are %v", left)
	}
	m.must(dockers.Close())
	m.wipe()
	m.want(before)
}

func TestWhatOthersHaveChangedSinceStays(t *testing.T) {
	m := newMachine(t, files{"/proc/sys/kernel/panic": "0", "/proc/sys/net/ipv4/ip_forward": "0"})
	m.must(m.Take(false))
	m.write(files{"/proc/sys/kernel/panic": "60", "/proc/sys/net/ipv4/ip_forward": "1", "/sys/class/net/docker0/bridge/": "", "/etc/cni/net.d/87-podman.conflist": "{}"})
	m.wipe()
	if now := m.state(); now["/proc/sys/kernel/panic"] != "60" || now["/proc/sys/net/ipv4/ip_forward"] != "1" || now["/etc/cni/net.d/87-podman.conflist"] != "{}" {
		t.Errorf("the wipe has undone another's change: %v", now)
	}
}

func TestEachBootHasItsOwnSettings(t *testing.T) {
	m := newMachine(t, files{"/proc/sys/kernel/panic": "0"})
	m.must(m.Take(false))
	m.must(os.RemoveAll(m.at("/run/muster")))
	m.write(files{"/proc/sys/kernel/panic": "30"})
	m.must(m.Take(true))
	m.write(files{"/proc/sys/kernel/panic": "10", "/proc/sys/net/bridge/bridge-nf-call-iptables": "1"})
	m.wipe()
	if panics, filters := m.setting("kernel/panic"), m.setting("net/bridge/bridge-nf-call-iptables"); panics != "30" || filters != "0" {
		t.Errorf("kernel.panic is %s, and bridges are filtered: %s", panics, filters)
	}
}

func TestAnEarlierClustersNetworkIsSetAsideUntilTheWipe(t *testing.T) {
	for ownCNI, loadable := range map[bool]string{false: "87-podman.conflist", true: ""} {
		m := newMachine(t, files{
			"/etc/cni/net.d/10-flannel.conflist": "kubeadm's", "/etc/cni/net.d/87-podman.conflist": "podman's", "/opt/cni/bin/bridge": "the host's",
		})
		m.OwnCNI = ownCNI
		before := m.state()
		m.must(m.Take(false))
		if found, _ := fs.Glob(os.DirFS(m.at("/etc/cni/net.d")), "*.conflist"); strings.Join(found, " ") != loadable {
			t.Errorf("containerd would find %v", found)
		}
		if ownCNI {
			m.write(files{"/etc/cni/net.d/10-flannel.conflist": "the tenant's", "/etc/cni/net.d/calico.d/token": "secret", "/opt/cni/bin/flannel": ""})
			m.must(os.Symlink(m.at("/opt/cni/bin"), m.at("/etc/cni/net.d/plugins")))
			m.must(m.Take(true))
			if m.state()["/etc/cni/net.d/10-flannel.conflist"] != "the tenant's" {
				t.Error("a restart of the agent has set aside the cluster's own network")
			}
		}
		m.wipe()
		m.want(before)
	}
}

func TestANodeThatBeganWithoutNotesKeepsItsNetworkUntilTheWipe(t *testing.T) {
	m := newMachine(t, files{"/etc/cni/net.d/05-cilium.conflist": "the tenant's", "/opt/cni/bin/bridge": "the host's"})
	m.OwnCNI = true
	m.must(m.Take(true))
	if m.state()["/etc/cni/net.d/05-cilium.conflist"] == "" {
		t.Error("a running node's network was set aside")
	}
	m.wipe()
	if now := m.state(); now["/etc/cni/net.d/05-cilium.conflist"] != "" || now["/opt/cni/bin/bridge"] == "" {
		t.Errorf("after the wipe: %v", now)
	}
}

// The kernel changes further settings by itself when forwarding is switched.
func TestTheNetworksSettingsArePutBackInARealKernel(t *testing.T) {
	testenv.NeedRoot(t)
	m, network := newMachine(t, files{"/proc/sys/": ""}), testenv.NewNamespace(t, "host")
	m.must(os.Symlink("/proc/sys/net", m.at("/proc/sys/net")))
	network.Sh(`ip link add a0 type veth peer name eth0.7; cd /proc/sys/net
		echo 0 >ipv4/ip_forward; echo 0 >ipv6/conf/all/forwarding; echo 1 >ipv4/conf/a0/forwarding; echo 1 >ipv6/conf/a0/forwarding; echo 0 >ipv4/conf/all/accept_redirects`)
	const all = "cd /proc/sys/net; grep -rs . ipv4/conf ipv6/conf ipv4/ip_forward || true"
	before := network.Sh(all)
	network.Must(func() error { return m.Take(false) })
	network.Sh("cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 2 >ipv6/conf/eth0.7/accept_ra; echo 1 >ipv6/conf/all/forwarding; echo 0 >ipv4/conf/a0/send_redirects")
	network.Must(func() error { return m.Restore(os.RemoveAll) })
	if diff := cmp.Diff(before, network.Sh(all)); diff != "" {
		t.Error(diff)
	}
}
