// Package installer erases and installs a machine, as a manager orders. It runs as init in an initramfs, or on a simulated machine.
package installer

import (
	"context"
	"io"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// Machine is what the installer runs on. Its network is up. A method that is given a disk first makes sure that its name still leads to it.
type Machine interface {
	// Facts waits for disks that appear late.
	Facts(ctx context.Context) (api.HostFacts, error)
	SetClock(now time.Time) error

	// Holds says what is on a disk, such as "a partition table", or returns "" for a blank one. It writes nothing.
	Holds(ctx context.Context, disk api.Disk) (string, error)
	// Erase erases a whole disk by the best means that it has, and reads samples back. progress takes a percentage.
	Erase(ctx context.Context, disk api.Disk, progress func(int)) (api.EraseMethod, error)
	// CheckData makes sure that an intact data partition begins at an offset, whatever the partition table says. It writes nothing.
	CheckData(ctx context.Context, disk api.Disk, offset int64) error
	// Write puts size raw bytes at the start of a disk. The disk has no partition table until the reader has ended without an error.
	// Unless dataOffset is 0, that table has the data partition from the start.
	Write(ctx context.Context, disk api.Disk, raw io.Reader, size, dataOffset int64) error
	// Configure makes a host of the image that was written: it fits the partitions to the disk, and adds the agent, its identity and the network.
	Configure(ctx context.Context, disk api.Disk, order protocol.InstallOrder) error

	// Load readies the new system's kernel for Enter. An error only means that Enter goes through the firmware.
	Load(ctx context.Context, disk api.Disk) error
	// Enter starts the new system: by kexec after a Load that worked, and otherwise by a reboot. On a real machine it does not return, nor does PowerOff.
	Enter(ctx context.Context) error
	PowerOff(ctx context.Context) error
}
