package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// The stores.
const (
	Embedded = "embedded"
	Etcd     = "etcd"
	Consul   = "consul"
)

// StoresDir is where `make tools` puts Consul, and the distribution's etcd.
const StoresDir = "/usr/local/lib/muster/stores"

// The ports are not the stores' usual ones, which this machine may have in use on all of its addresses.
const (
	storeClientPort = 12379
	storePeerPort   = 12380
	storeGossipPort = 12381

	storeUnit    = "store.service"
	storeDataDir = "/var/lib/store"
)

// storeMembers are three where the managers are there to survive a failure.
func (l *Lab) storeMembers() []string {
	switch {
	case l.Store != Etcd && l.Store != Consul:
		return nil
	case l.Managers > 1:
		return numbered("s", 3)
	}
	return numbered("s", 1)
}

// findStore returns the path of the store's program.
func (o Options) findStore() (string, error) {
	dir := StoresDir
	if o.Store == Etcd {
		dir = o.ReleaseDir
	} else if o.Store != Consul {
		return "", nil
	}
	for _, candidate := range []string{filepath.Join(dir, o.Store), o.Store} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("--store %[1]s needs %[1]s in %[2]s or on the PATH. Run `make tools` in Muster's source", o.Store, dir)
}

func (l *Lab) storeURL() string {
	var servers []string
	for _, name := range l.storeMembers() {
		servers = append(servers, fmt.Sprint(l.address(name).Addr(), ":", storeClientPort))
	}
	return l.Store + "://" + strings.Join(servers, ",") + "/muster"
}

func (l *Lab) storeServer(name string) server {
	s := server{unit: storeUnit, program: l.StoreProgram, args: l.etcdArgs(name)}
	if l.Store == Consul {
		s.args = l.consulArgs(name)
	}
	return s
}

func (l *Lab) etcdArgs(name string) []string {
	url := func(name string, port int) string { return fmt.Sprint("http://", l.address(name).Addr(), ":", port) }
	var peers []string
	for _, member := range l.storeMembers() {
		peers = append(peers, member+"="+url(member, storePeerPort))
	}
	return []string{
		"--name", name, "--data-dir", l.inside(name, storeDataDir), "--initial-cluster", strings.Join(peers, ","),
		"--listen-client-urls", url(name, storeClientPort), "--advertise-client-urls", url(name, storeClientPort),
		"--listen-peer-urls", url(name, storePeerPort), "--initial-advertise-peer-urls", url(name, storePeerPort),
		"--auto-compaction-retention", "5m", "--log-level", "warn",
	}
}

func (l *Lab) consulArgs(name string) []string {
	address := l.address(name).Addr().String()
	args := []string{
		"agent", "-server", "-node", name, "-data-dir", l.inside(name, storeDataDir), "-bind", address, "-client", address,
		"-bootstrap-expect", fmt.Sprint(len(l.storeMembers())), "-retry-interval", "1s", "-log-level", "warn",
		"-http-port", fmt.Sprint(storeClientPort), "-server-port", fmt.Sprint(storePeerPort), "-serf-lan-port", fmt.Sprint(storeGossipPort),
		"-serf-wan-port=-1", "-dns-port=-1", "-disable-host-node-id",
		"-hcl", "disable_update_check=true", "-hcl", "performance={raft_multiplier=1}",
		// A member that autopilot has dropped comes back without a vote, and the next fault would cost the majority.
		"-hcl", "autopilot={cleanup_dead_servers=false}",
	}
	for _, member := range l.storeMembers() {
		if member != name {
			args = append(args, "-retry-join", fmt.Sprint(l.address(member).Addr(), ":", storeGossipPort))
		}
	}
	return args
}
