package lab

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lab/process"
	"github.com/muster/muster/internal/lab/qemu"
)

// bootPort is where the managers of a lab with bare hosts serve the installer.
const bootPort = 7480

// isBare reports whether a machine is a host that starts off and blank, for Muster to install.
func (l *Lab) isBare(name string) bool {
	number, _ := l.number(name)
	return number > l.enrolled()
}

// enrolled is the number of hosts that come with an operating system. They are the first.
func (l *Lab) enrolled() int { return l.Hosts + l.VMs }

func (l *Lab) bare(name string) qemu.Bare {
	return qemu.Bare{Dir: string(l.disk(name)), Name: name, Card: qemu.Card{Tap: name, MAC: l.port(name).MAC()}, BIOS: slices.Contains(l.BIOS, name)}
}

// describeBare says what an operator would of a server with two disks. Its card is for the BMC to tell.
func (l *Lab) describeBare(host *api.Host) {
	port := l.port(host.Name)
	host.Labels["lab"] = "bare"
	host.Spec.Address = port.IPv4.Addr().String()
	host.Spec.OS.Disk.Serial = l.bare(host.Name).SystemSerial()
	host.Spec.Network = api.HostUplink{PrefixLength: int32(port.IPv4.Bits()), Gateway: l.Router(port.Segment).IPv4.Addr().String(), Nameservers: l.resolvers()}
}

type bareOrders struct {
	Machine qemu.Bare
	Prefix  []string
}

func (n namespaces) powerOnBare(name string) error {
	group := n.Cgroup.Child(name)
	return process.Launch(n.child(name, 0, "lab", "internal", "bare"), bareOrders{n.bare(name), n.inFabric()}, func(first process.Process) error {
		return errors.Join(group.Create(), group.Add(first.PID), n.network().PlugTap(name, n.port(name)))
	})
}

// RunBare is the launched process that lasts for as long as a bare host is on.
func RunBare() error {
	orders, err := process.Accept[bareOrders]()
	if err != nil {
		return err
	}
	unix.CloseOnExec(3) // the pipe of process.Answer
	_ = process.Answer(nil)
	if err := orders.Machine.Run(orders.Prefix); err != nil {
		return fmt.Errorf("running %s: %w", qemu.Program, err)
	}
	return nil
}
