package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/lab/qemu"
	"github.com/muster/muster/internal/machine/netboot"
)

const (
	maxHosts          = 100
	maxSimulatedHosts = 15000
	maxVMs            = 10
	maxManagers       = 7
	maxRacks          = 250
)

// Options say what lab to make. Without a subnet, a free one is picked.
type Options struct {
	fabric.Layout
	Managers int    `json:"managers,omitempty"`
	Store    string `json:"store,omitempty"`
	Simulate bool   `json:"simulate,omitempty"`
	NAT      bool   `json:"nat,omitempty"`
	// SSH boots hosts with an SSH server and no agent, and tells the manager nothing of them.
	SSH bool `json:"ssh,omitempty"`
	// Heartbeat is the manager's; zero leaves its default.
	Heartbeat time.Duration `json:"heartbeat,omitempty"`
	// ReleaseDir holds Kubernetes and etcd.
	ReleaseDir string `json:"releaseDir,omitempty"`
	// VMImage is the qemu.Image that VMs boot.
	VMImage string `json:"-"`
	// BareImage is the directory with the files of the Image that bare hosts are given.
	BareImage string `json:"-"`
	// BIOS names the bare hosts that have a BIOS in place of UEFI.
	BIOS []string `json:"bios,omitempty"`
	// DHCP is the managers' in a lab with bare hosts; by default they lease.
	DHCP netboot.DHCPMode `json:"dhcp,omitempty"`
}

// Validate returns all that is wrong with the options, in the words of the command line.
func (o Options) Validate() error {
	var faults []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	refuse(o.Hosts < 0 || o.Hosts == 0 && o.VMs == 0 && o.Bare == 0 || o.Hosts > maxSimulatedHosts || o.Hosts > maxHosts && !o.Simulate,
		"--hosts is %d; a lab has 1 to %d hosts, or with --simulate up to %d", o.Hosts, maxHosts, maxSimulatedHosts)
	refuse(o.VMs < 0 || o.VMs > maxVMs, "--vms is %d; a lab has at most %d virtual machines", o.VMs, maxVMs)
	refuse(o.Bare < 0 || o.Bare > maxSimulatedBare || o.Bare > maxVMs && !o.Simulate,
		"--bare is %d; a lab has at most %d bare hosts, or with --simulate %d", o.Bare, maxVMs, maxSimulatedBare)
	for _, name := range o.BIOS {
		refuse(!slices.Contains(numbered("b", min(o.Bare, maxVMs)), name), "--bios names %q, which is none of the %d hosts that --bare asks for; they are b1, b2 and so on", name, o.Bare)
	}
	refuse(o.DHCP != "" && o.Bare == 0, "--dhcp is for bare hosts; add --bare, or leave it out")
	refuse(!slices.Contains([]netboot.DHCPMode{"", netboot.DHCPLease, netboot.DHCPProxy, netboot.DHCPOff}, o.DHCP), "--dhcp is %q; it is lease, proxy or off", o.DHCP)
	refuse(o.Simulate && (o.DHCP != "" || len(o.BIOS) > 0), "simulated hosts have neither DHCP nor a BIOS; leave out --dhcp and --bios, or --simulate")
	refuse(o.Bare > 0 && o.SSH, "bare hosts have no SSH server until Muster installs them; leave out --bare or --ssh")
	refuse(o.Racks < 1, "--racks is %d; a lab has at least one", o.Racks)
	refuse(o.Routed && o.Racks > maxRacks, "--racks is %d; a routed lab has at most %d", o.Racks, maxRacks)
	if len(faults) == 0 && o.Subnet.IsValid() {
		refuse(!isPrivate(o.Subnet) || o.Subnet != o.Subnet.Masked() || o.Subnet.Bits() > o.Bits(),
			"--subnet is %s; this lab needs a private IPv4 network of /%d or larger, such as %s", o.Subnet, o.Bits(), o.DefaultSubnet())
	}
	refuse(o.Managers < 1 || o.Managers > maxManagers, "--managers is %d; a lab has 1 to %d", o.Managers, maxManagers)
	refuse(o.Store != Embedded && o.Store != Etcd && o.Store != Consul, "--store is %q; it is %s, %s or %s", o.Store, Embedded, Etcd, Consul)
	refuse(o.Simulate && o.NAT, "simulated hosts send no traffic; leave out --nat or --simulate")
	refuse(o.Simulate && o.SSH, "simulated hosts run no SSH server; leave out --ssh or --simulate")
	refuse(o.Heartbeat < 0, "--heartbeat is %s; it cannot be negative", o.Heartbeat)
	return errors.Join(faults...)
}

func isPrivate(subnet netip.Prefix) bool {
	for _, text := range []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15"} {
		if private := netip.MustParsePrefix(text); private.Contains(subnet.Addr()) && subnet.Bits() >= private.Bits() {
			return true
		}
	}
	return false
}

// checkMachine says what this machine lacks for a real lab.
func (o Options) checkMachine() error {
	if os.Geteuid() != 0 {
		return errors.New("a lab's hosts are Linux namespaces, which take root to make. Use sudo, or add --simulate")
	}
	needed := []string{"nsenter", "busybox"}
	if o.NAT {
		needed = append(needed, "nft")
	}
	if o.SSH {
		needed = append(needed, sshd)
	}
	if o.VMs > 0 {
		if err := qemu.Image(o.VMImage).Check(); err != nil {
			return err
		}
	}
	if o.Bare > 0 {
		if err := qemu.CheckBare(); err != nil {
			return err
		}
		if _, err := os.Stat(o.BareImage); err != nil {
			return fmt.Errorf("--bare needs an image: %w. Run `make vm-image` in Muster's source", err)
		}
	}
	if o.VMs+o.Bare > 0 {
		needed = append(needed, "ssh")
	}
	var missing []string
	for _, program := range needed {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the lab needs %s. Run `make tools` in Muster's source", strings.Join(missing, ", "))
	}
	return nil
}
