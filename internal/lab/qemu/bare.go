package qemu

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/machine/bmcsim"
)

const (
	// The variables trust Microsoft's keys, which sign Debian's shim.
	firmwareCode      = "/usr/share/OVMF/OVMF_CODE_4M.ms.fd"
	firmwareVariables = "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"

	// These are the files in a Bare's directory.
	systemDisk    = "system.disk"
	secondDisk    = "second.disk"
	variablesFile = "variables"
	overrideFile  = "override"
	mediaFile     = "media.iso"
	// bootsFile has a line for each firmware boot: network or media if an override chose that, and otherwise default.
	bootsFile = "boots"
)

// Bare is a virtual machine that is like a server as it is delivered: it has firmware and blank disks.
// All that its BMC sets is in its directory, so any process may use it as a bmcsim.Firmware.
type Bare struct {
	Dir  string
	Name string
	Card Card
	// BIOS replaces UEFI and Secure Boot.
	BIOS bool
}

// CheckBare says what this machine lacks to run a Bare.
func CheckBare() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the lab's bare hosts are x86-64 and run this very binary, which is not. Leave out --bare")
	}
	if _, err := exec.LookPath(Program); err != nil {
		return fmt.Errorf("--bare needs %s. Run `make vm-image` in Muster's source", Program)
	}
	if _, err := os.Stat(firmwareCode); err != nil {
		return fmt.Errorf("--bare needs the package ovmf: %w. Run `make vm-image` in Muster's source", err)
	}
	return nil
}

// SystemSerial is the serial number of the NVMe disk.
func (b Bare) SystemSerial() string { return b.serial() + "-NVME" }

func (b Bare) serial() string { return "ML24" + strings.ToUpper(b.Name) }

func (b Bare) path(file string) string { return filepath.Join(b.Dir, file) }

// Make writes the files of a new machine. The disks are sparse.
func (b Bare) Make() error {
	variables, err := os.ReadFile(firmwareVariables)
	if err := errors.Join(err, os.MkdirAll(b.Dir, 0o700)); err != nil {
		return err
	}
	blank := func(disk string, size int64) error {
		return errors.Join(os.WriteFile(b.path(disk), nil, 0o600), os.Truncate(b.path(disk), size))
	}
	return errors.Join(blank(systemDisk, 32<<30), blank(secondDisk, 1<<30),
		os.WriteFile(b.path(variablesFile), variables, 0o600), os.WriteFile(b.path(bootsFile), nil, 0o600))
}

// Boots counts the machine's firmware boots.
func (b Bare) Boots() int {
	boots, _ := os.ReadFile(b.path(bootsFile))
	return strings.Count(string(boots), "\n")
}

// Override returns the device of the next boot.
func (b Bare) Override() bmcsim.Device {
	device, _ := os.ReadFile(b.path(overrideFile))
	return bmcsim.Device(device)
}

// SetOverride sets it.
func (b Bare) SetOverride(device bmcsim.Device) error {
	return durable.Write(b.path(overrideFile), []byte(device), 0o600)
}

// Insert fills the CD drive. A machine that is running sees the ISO from its next boot on.
func (b Bare) Insert(iso io.Reader) error {
	return durable.WriteFrom(b.path(mediaFile), 0o600, func(w io.Writer) error {
		_, err := io.Copy(w, iso)
		return err
	})
}

// Eject empties the CD drive. A machine that is running loses the ISO a moment later.
func (b Bare) Eject() error {
	if err := os.Remove(b.path(mediaFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
