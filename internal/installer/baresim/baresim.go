// Package baresim is a simulated bare machine: firmware, power and disks. It boots from a manager's real boot server, runs the real
// installer, and then starts a real agent on a simulated host. Give it to bmcsim as both Power and Firmware.
package baresim

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/protocol"
)

// Config describes a machine.
type Config struct {
	Host *simulated.Host
	// Disks are by default one that is blank.
	Disks []Disk
	// DataDir is the agent's, and stands for the data partition.
	DataDir string
	// BootServers returns the addresses that DHCP would name.
	BootServers func() []string
	// RunAgent runs the installed system until ctx ends; by default agent.Run, again whenever it fails.
	RunAgent func(ctx context.Context, config agent.Config)
	// Crowded is the agent's.
	Crowded bool
	// Observe, if set, is told of each Event as it happens.
	Observe func(Event)
	// Poll is the installer's, and Dial replaces the network.
	Poll time.Duration
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	Log  *slog.Logger
}

// Disk is one of a machine's, and what is on it.
type Disk struct {
	api.Disk
	// Holds is empty for a blank disk.
	Holds string
	// FailsToErase keeps all that is on it.
	FailsToErase bool
	// Hidden keeps it from the installer.
	Hidden bool
	// Image is the name of the one that was written whole.
	Image string

	// system is the order that made the image a host, and dataOffset where its data partition begins.
	system     *protocol.InstallOrder
	dataOffset int64
}

// NewDisk returns a blank disk of 960 GiB.
func NewDisk(serial string) Disk {
	return Disk{Disk: api.Disk{Name: "sd-" + serial, Serial: serial, Model: "simulated", Size: resource.MustParse("960Gi"), SectorSize: 512}}
}

// Event is something that was done to a machine.
type Event struct {
	Kind EventKind
	// Disk is a serial number.
	Disk string
	// Lost are the volumes that have gone with a data partition.
	Lost []string
}

// EventKind is what an Event is of.
type EventKind string

// The kinds. A write counts from its first byte, and an erase once it is complete.
const (
	FirmwareBoot EventKind = "firmware boot"
	Erased       EventKind = "erased"
	Written      EventKind = "written"
	// DataLost goes before the erase or the install that destroys a data partition.
	DataLost EventKind = "data lost"
)

// Machine is off to begin with. It is safe for concurrent use.
type Machine struct {
	config Config

	mu     sync.Mutex
	disks  []Disk
	events []Event
	// cut is nil while the machine is off. ended is closed once nothing of its last boot runs.
	cut   context.CancelFunc
	ended chan struct{}

	override bmcsim.Device
	media    *protocol.InstallerConfig
	mishaps
}

// New returns a machine.
func New(config Config) *Machine {
	m := &Machine{config: config, disks: slices.Clone(config.Disks), ended: make(chan struct{})}
	close(m.ended)
	if m.disks == nil {
		m.disks = []Disk{NewDisk("system")}
	}
	if m.config.RunAgent == nil {
		m.config.RunAgent = keepAgent
	}
	if m.config.Dial == nil {
		m.config.Dial = new(net.Dialer).DialContext
	}
	var facts []api.Disk
	for _, disk := range m.disks {
		facts = append(facts, disk.Disk)
	}
	config.Host.SetDisks(facts)
	return m
}

// MAC is that of the machine's one card.
func (m *Machine) MAC() string { return m.config.Host.Facts().NICs[0].MAC }

// Disks returns them as they are now.
func (m *Machine) Disks() []Disk {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.disks)
}

// Events returns all so far, or those of some kinds.
func (m *Machine) Events(kinds ...EventKind) []Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.events), func(e Event) bool { return kinds != nil && !slices.Contains(kinds, e.Kind) })
}

// note must be called under mu.
func (m *Machine) note(event Event) {
	if m.events = append(m.events, event); m.config.Observe != nil {
		m.config.Observe(event)
	}
}
