//go:build linux

package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// quiet is how long no device must have appeared before the disks count as complete. USB storage waits a second before it looks.
	quiet = 3 * time.Second
	// longestSettling ends the wait on a machine where some device never stops coming and going.
	longestSettling = 5 * time.Minute
)

// drivers loads the modules that devices ask for, as udev would.
type drivers struct {
	log      *slog.Logger
	modprobe string
	asked    map[string]bool
	// calmSince is nil while there are devices to look at.
	calmSince atomic.Pointer[time.Time]
}

// loadDrivers returns at once, and goes on for as long as the process runs.
func loadDrivers(log *slog.Logger) (*drivers, error) {
	modprobe, err := exec.LookPath("modprobe")
	if err != nil {
		return nil, fmt.Errorf("the initramfs has no modprobe; have an administrator make it with `muster image build`: %w", err)
	}
	// The kernel itself asks for file systems, bonding and 8021q.
	if err := os.WriteFile("/proc/sys/kernel/modprobe", []byte(modprobe), 0); err != nil {
		return nil, err
	}
	events, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_KOBJECT_UEVENT)
	if err == nil {
		err = unix.Bind(events, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1})
	}
	if err != nil {
		return nil, fmt.Errorf("listening for new devices: %w", err)
	}
	d := &drivers{log: log, modprobe: modprobe, asked: map[string]bool{}}
	changed := make(chan struct{}, 1)
	go watchDevices(events, changed)
	go func() {
		for {
			d.calmSince.Store(nil)
			if d.load(); len(changed) == 0 {
				d.calmSince.Store(new(time.Now()))
			}
			<-changed
		}
	}()
	return d, nil
}

// newDevice matches the event of a device that may need a driver, or that is a disk or leads to one.
var newDevice = regexp.MustCompile(`(?s)^add@.*\x00(MODALIAS=|DEVTYPE=disk\x00|SUBSYSTEM=(nvme|scsi|sas_))`)

func watchDevices(events int, changed chan<- struct{}) {
	event := make([]byte, 8<<10)
	for {
		// ENOBUFS says that events were lost.
		if length, err := unix.Read(events, event); errors.Is(err, unix.ENOBUFS) || err == nil && newDevice.Match(event[:length]) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
}

// load runs one modprobe for all new aliases.
func (d *drivers) load() {
	var aliases []string
	for _, alias := range aliasesIn("/sys") {
		if !d.asked[alias] {
			d.asked[alias], aliases = true, append(aliases, alias)
		}
	}
	if len(aliases) == 0 {
		return
	}
	// Most devices have no module, so the exit status says nothing.
	output, _ := exec.Command(d.modprobe, append([]string{"--all", "--use-blacklist", "--"}, aliases...)...).CombinedOutput()
	for line := range bytes.Lines(output) {
		if !bytes.Contains(line, []byte("not found")) {
			d.log.Info(string(bytes.TrimSpace(line)))
		}
	}
}

// aliasesIn reads each device's uevent, since those on the auxiliary and MMC buses have no file named modalias.
func aliasesIn(sys string) (aliases []string) {
	files, _ := filepath.Glob(sys + "/bus/*/devices/*/uevent")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		for line := range strings.Lines(string(content)) {
			if alias, ok := strings.CutPrefix(strings.TrimSpace(line), "MODALIAS="); ok && alias != "" {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}

// settle waits until every controller has shown its disks.
func (d *drivers) settle(ctx context.Context) error {
	begun, said := time.Now(), false
	err := wait.PollUntilContextTimeout(ctx, quiet/20, longestSettling, true, func(context.Context) (bool, error) {
		if !said && time.Since(begun) > 5*quiet {
			said = true
			d.log.Info("waiting for drivers to find their disks")
		}
		since := d.calmSince.Load()
		return since != nil && time.Since(*since) > quiet && !nvmeIsStarting(), nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("drivers were still looking for devices after %s, so a disk might be missed; look for a failing disk or controller", longestSettling)
	}
	return err
}

func nvmeIsStarting() bool {
	files, _ := filepath.Glob("/sys/class/nvme/*/state")
	return slices.ContainsFunc(files, func(file string) bool {
		state, _ := os.ReadFile(file)
		return slices.Contains([]string{"new\n", "resetting\n", "connecting\n"}, string(state))
	})
}
