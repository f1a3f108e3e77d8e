package baresim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// installerMachine is a Machine as one run of the installer has it.
type installerMachine struct {
	*Machine
	// booted is set once the installer has had the facts. It asks again as it chooses the disk.
	booted bool
	// loaded is set if it leaves by kexec, and hangs if nothing comes of that.
	loaded, hangs bool
}

// onDisk does nothing once the power is off.
func (m *installerMachine) onDisk(ctx context.Context, named api.Disk, do func(*Disk) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return do(&m.disks[slices.IndexFunc(m.disks, func(d Disk) bool { return d.Name == named.Name })])
}

func (m *installerMachine) loseData(disk *Disk) error {
	if disk.dataOffset == 0 {
		return nil
	}
	disk.dataOffset = 0
	m.note(Event{Kind: DataLost, Disk: disk.Serial, Lost: m.config.Host.LoseData()})
	return os.RemoveAll(m.config.DataDir)
}

func (m *installerMachine) Facts(ctx context.Context) (api.HostFacts, error) {
	if m.booted {
		m.reach(ctx, protocol.StepChoosingDisk)
	}
	m.booted = true
	facts := m.config.Host.Facts()
	m.mu.Lock()
	defer m.mu.Unlock()
	facts.Disks = slices.DeleteFunc(slices.Clone(facts.Disks), func(named api.Disk) bool {
		return slices.ContainsFunc(m.disks, func(d Disk) bool { return d.Hidden && d.Name == named.Name })
	})
	return facts, ctx.Err()
}

func (m *installerMachine) SetClock(time.Time) error { return nil }

func (m *installerMachine) Holds(ctx context.Context, named api.Disk) (holds string, err error) {
	err = m.onDisk(ctx, named, func(disk *Disk) error {
		holds = disk.Holds
		return nil
	})
	return holds, err
}

func (m *installerMachine) Erase(ctx context.Context, named api.Disk, _ func(int)) (api.EraseMethod, error) {
	m.reach(ctx, protocol.StepErasing)
	return api.EraseSanitize, m.onDisk(ctx, named, func(disk *Disk) error {
		if disk.FailsToErase {
			return errors.New("a sample that was read back is not blank")
		}
		err := m.loseData(disk)
		*disk = Disk{Disk: disk.Disk}
		m.note(Event{Kind: Erased, Disk: disk.Serial})
		return err
	})
}

func (m *installerMachine) CheckData(ctx context.Context, named api.Disk, offset int64) error {
	return m.onDisk(ctx, named, func(disk *Disk) error {
		if disk.dataOffset != offset {
			return fmt.Errorf("no data partition begins at byte %d", offset)
		}
		return nil
	})
}

func (m *installerMachine) Write(ctx context.Context, named api.Disk, raw io.Reader, size, _ int64) error {
	err := m.onDisk(ctx, named, func(disk *Disk) error {
		disk.Holds, disk.Image, disk.system = "a part of an image", "", nil
		if m.note(Event{Kind: Written, Disk: disk.Serial}); size > disk.dataOffset {
			return m.loseData(disk)
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.reach(ctx, protocol.StepWriting)
	label := make([]byte, labelSize)
	if _, err := io.ReadFull(raw, label); err != nil {
		return err
	}
	if rest, err := io.Copy(io.Discard, raw); err != nil || rest+labelSize != size {
		return errors.Join(err, fmt.Errorf("%d of the image's %d bytes have come", rest+labelSize, size))
	}
	return m.onDisk(ctx, named, func(disk *Disk) error {
		disk.Holds, disk.Image = "a partition table", string(bytes.TrimRight(label, "\x00"))
		return nil
	})
}

func (m *installerMachine) Configure(ctx context.Context, named api.Disk, order protocol.InstallOrder) error {
	m.reach(ctx, protocol.StepConfiguring)
	return m.onDisk(ctx, named, func(disk *Disk) (err error) {
		// Only the system that was installed last has an entry in the firmware.
		for i := range m.disks {
			if m.disks[i].system = nil; &m.disks[i] != disk || !order.KeepData || disk.dataOffset != order.Target.DataOffset {
				err = errors.Join(err, m.loseData(&m.disks[i]))
			}
		}
		disk.system, disk.dataOffset = &order, order.Target.DataOffset
		return err
	})
}

func (m *installerMachine) Load(context.Context, api.Disk) error {
	m.loaded = true
	return nil
}

func (m *installerMachine) Enter(ctx context.Context) error {
	m.reach(ctx, protocol.StepEntering)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hangs = m.loaded && m.kexecHangs
	return nil
}

func (m *installerMachine) PowerOff(ctx context.Context) error {
	if m.reach(ctx, protocol.StepSwitchingOff); ctx.Err() == nil {
		m.cutPower()
	}
	return nil
}
