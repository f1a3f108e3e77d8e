//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// SetClock sets the hardware's clock too, from which the next kernel takes the time.
func (m *machine) SetClock(now time.Time) error {
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano()))); err != nil {
		return err
	}
	rtc, err := os.Open("/dev/rtc0")
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer rtc.Close()
	now = now.UTC()
	return unix.IoctlSetRTCTime(int(rtc.Fd()), &unix.RTCTime{
		Year: int32(now.Year() - 1900), Mon: int32(now.Month() - 1), Mday: int32(now.Day()),
		Hour: int32(now.Hour()), Min: int32(now.Minute()), Sec: int32(now.Second()),
	})
}

func (m *machine) Enter(context.Context) error {
	if m.loaded {
		m.log.Warn("kexec failed, so the firmware starts the new system", "error", leave(unix.LINUX_REBOOT_CMD_KEXEC))
	}
	return fmt.Errorf("rebooting: %w", leave(unix.LINUX_REBOOT_CMD_RESTART))
}

func (m *machine) PowerOff(context.Context) error {
	return fmt.Errorf("switching off: %w", leave(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func leave(how int) error {
	unix.Sync()
	// The log's last lines are on their way to the consoles.
	time.Sleep(200 * time.Millisecond)
	return unix.Reboot(how)
}
