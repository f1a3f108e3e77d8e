package qemu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/machine/bmcsim"
)

// Run returns when the machine switches itself off. Each firmware boot is a QEMU of its own, so that an override
// lasts for one. The console is on the standard output, and QEMU's command follows the words of prefix.
func (b Bare) Run(prefix []string) error {
	for {
		override := b.Override()
		if err := errors.Join(b.SetOverride(""), b.count(override)); err != nil {
			return err
		}
		if reset, err := b.boot(prefix, override); err != nil || !reset {
			return err
		}
	}
}

func (b Bare) count(override bmcsim.Device) error {
	boots, err := os.OpenFile(b.path(bootsFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(boots, cmp.Or(override, "default"))
	return errors.Join(err, boots.Close())
}

// boot reports whether it was a reset that ended QEMU.
func (b Bare) boot(prefix []string, override bmcsim.Device) (reset bool, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	monitor, far := os.NewFile(uintptr(pair[0]), "monitor"), os.NewFile(uintptr(pair[1]), "monitor")
	defer monitor.Close()
	media, _ := os.Stat(b.path(mediaFile))
	command := slices.Concat(prefix, b.command(override, media != nil))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = b.Dir, os.Stdout, os.Stderr, []*os.File{far}
	if err := errors.Join(cmd.Start(), far.Close()); err != nil {
		return false, err
	}
	fmt.Fprintln(monitor, `{"execute": "qmp_capabilities"}`)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if media != nil {
		go b.followEject(ctx, media, monitor)
	}
	for messages := json.NewDecoder(monitor); ; {
		var message struct {
			Event string
			Data  struct{ Reason string }
		}
		if messages.Decode(&message) != nil {
			return reset, cmd.Wait()
		}
		reset = reset || message.Event == "SHUTDOWN" && message.Data.Reason == "guest-reset"
	}
}

func (b Bare) followEject(ctx context.Context, media os.FileInfo, monitor io.Writer) {
	if wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) {
		now, _ := os.Stat(b.path(mediaFile))
		return !os.SameFile(media, now), nil
	}) == nil {
		fmt.Fprintln(monitor, `{"execute": "eject", "arguments": {"id": "cd", "force": true}}`)
	}
}

// command runs in the machine's directory. The machine's own boot order is its disk, the CD and the network.
func (b Bare) command(override bmcsim.Device, media bool) []string {
	order := map[bmcsim.Device]int{bmcsim.Media: 2, bmcsim.Network: 3}
	order[override] = 0
	cd := "if=none,id=media,media=cdrom"
	if media {
		cd += ",format=raw,file=" + mediaFile
	}
	card := fmt.Sprintf("virtio-net-pci,netdev=card,mac=%s,bootindex=%d", b.Card.MAC, order[bmcsim.Network])
	// Without graphics a BIOS writes to the serial console.
	firmware := []string{"-machine", "graphics=off"}
	if !b.BIOS {
		// Without the card's iPXE, OVMF boots from the network as a server's firmware does.
		card += ",romfile="
		firmware = []string{
			"-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on",
			"-drive", "if=pflash,format=raw,readonly=on,file=" + firmwareCode, "-drive", "if=pflash,format=raw,file=" + variablesFile,
		}
	}
	return slices.Concat(board(), firmware, []string{
		"-no-reboot", "-chardev", "socket,id=monitor,fd=3", "-mon", "chardev=monitor,mode=control",
		"-uuid", uuid.NewSHA1(uuid.NameSpaceOID, b.Card.MAC).String(),
		"-smbios", "type=1,manufacturer=Muster Lab,product=RackServer R100,serial=" + b.serial(),
		"-drive", "if=none,id=system," + diskOptions + systemDisk, "-device", "nvme,drive=system,bootindex=1,serial=" + b.SystemSerial(),
		"-drive", "if=none,id=second," + diskOptions + secondDisk, "-device", "virtio-blk-pci,drive=second,serial=" + b.serial() + "-DATA",
		"-drive", cd, "-device", fmt.Sprintf("ide-cd,id=cd,drive=media,bus=ide.0,bootindex=%d", order[bmcsim.Media]),
		"-netdev", "tap,id=card,script=no,downscript=no,ifname=" + b.Card.Tap, "-device", card,
	})
}
