// Package qemu describes a lab's virtual machines: their files, and the command that runs one.
package qemu

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// Program is the emulator.
const Program = "qemu-system-x86_64"

// DefaultImage is where `make vm-image` builds the Image.
const DefaultImage = "/usr/local/lib/muster/vm"

// Image is a directory with a root file system, and the kernel and initramfs that boot it.
type Image string

var imageFiles = []string{"disk", "vmlinuz", "initrd"}

// Check says what this machine lacks to run the Image.
func (i Image) Check() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the lab's virtual machines are x86-64 and run this very binary, which is not. Leave out --vms")
	}
	if _, err := exec.LookPath(Program); err != nil {
		return fmt.Errorf("--vms needs %s. Run `make vm-image` in Muster's source", Program)
	}
	for _, name := range imageFiles {
		if _, err := os.Stat(filepath.Join(string(i), name)); err != nil {
			return fmt.Errorf("--vms needs an image: %w. Run `make vm-image` in Muster's source", err)
		}
	}
	return nil
}

// Copy gives a machine its own files, so that the Image may be built again under a lab.
func (i Image) Copy(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	args := []string{"--reflink=auto", "--sparse=always", "--target-directory", dir}
	for _, name := range imageFiles {
		args = append(args, filepath.Join(string(i), name))
	}
	if output, err := exec.Command("cp", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("copying the image %s: %w: %s", i, err, bytes.TrimSpace(output))
	}
	return nil
}

// Card is a network card on a tap.
type Card struct {
	Tap string
	MAC net.HardwareAddr
}

// Machine is one virtual machine.
type Machine struct {
	// Dir holds its copy of an Image.
	Dir   string
	Name  string
	Cards []Card
	// Credentials are handed to the machine's systemd, by names of at most 28 characters.
	Credentials map[string]string
}

// Command writes the credentials to files, since they hold a key, and returns the command that runs the machine.
// The console is on its standard output. It ends when the machine switches itself off.
func (m Machine) Command() ([]string, error) {
	command := append(board(),
		"-smbios", "type=1,serial="+m.Name,
		"-kernel", filepath.Join(m.Dir, "vmlinuz"), "-initrd", filepath.Join(m.Dir, "initrd"),
		// An emulated kernel on two processors now and then crashes as it boots. It then starts again, and does not hang.
		"-append", "root=/dev/vda ro console=ttyS0 loglevel=4 oops=panic panic=1 systemd.log_color=0 mitigations=off systemd.hostname="+m.Name,
		"-drive", "if=virtio,"+diskOptions+m.option("disk"),
	)
	for i, card := range m.Cards {
		command = append(command,
			"-netdev", fmt.Sprintf("tap,id=card%d,ifname=%s,script=no,downscript=no", i, card.Tap),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=card%d,mac=%s,romfile=", i, card.MAC))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Credentials)) {
		if err := os.WriteFile(filepath.Join(m.Dir, name), []byte(m.Credentials[name]), 0o600); err != nil {
			return nil, err
		}
		command = append(command, "-fw_cfg", "name=opt/io.systemd.credentials/"+name+",file="+m.option(name))
	}
	return command, nil
}

// diskOptions precede a disk's path. What a machine has synced outlives QEMU in this machine's cache. The rest goes, as in a power cut.
const diskOptions = "format=raw,cache=unsafe,discard=unmap,file="

// board begins the command of every machine.
func board() []string {
	// Without -nodefaults there would be a card on QEMU's own network, which leads out of the lab.
	return append([]string{
		Program, "-machine", "q35", "-nodefaults", "-display", "none", "-serial", "stdio", "-smp", "2", "-m", "3G", "-device", "virtio-rng-pci",
	}, Processor()...)
}

// option returns the path of one of the machine's files as it must be written in a list of options.
func (m Machine) option(file string) string {
	return strings.ReplaceAll(filepath.Join(m.Dir, file), ",", ",,")
}

var virtualisation = regexp.MustCompile(`(?m)^flags.* (vmx|svm)\b`)

// HasKVM reports whether machines run on the processor itself, and are not emulated.
func HasKVM() bool {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if !virtualisation.Match(info) {
		return false
	}
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	return err == nil && device.Close() == nil
}

// Processor returns the arguments for the quickest processor that this machine can give.
func Processor() []string {
	if HasKVM() {
		return []string{"-accel", "kvm", "-cpu", "host"}
	}
	// x86-64-v2 from AMD. On an Intel model Linux isolates page tables, which is dear to emulate.
	return []string{"-accel", "tcg", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"}
}
