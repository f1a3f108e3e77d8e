//go:build linux

package linux

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// tinyImage has the installer's kernel, and only the names of what Muster looks for in a system.
const tinyImage = `mkdir -p root/etc root/boot/grub root/usr/lib/systemd/system
	touch root/etc/os-release root/usr/lib/systemd/systemd root/usr/lib/systemd/system/systemd-networkd.service
	cp "$1" root/boot/vmlinuz
	printf 'menuentry tiny {\n linux /boot/vmlinuz console=ttyS0 mitigations=off panic=-1 tiny\n}\n' >root/boot/grub/grub.cfg
	truncate --size 66M tiny
	printf 'label: gpt\nstart=1MiB, size=64MiB\n' | sfdisk --quiet tiny
	mke2fs -q -t ext4 -b 4096 -d root -E offset=1048576 tiny 64M`

// oldContent is a partition table, and a tenant's data at both ends and in between. The last lies behind all that an install writes.
const oldContent = `for disk in system second stick; do
		printf 'label: gpt\nstart=1MiB\n' | sfdisk --quiet $disk
		for at in $1; do echo tenant | dd of=$disk bs=1M seek=$at conv=notrunc status=none; done
	done`

func TestInstallerRunErasesWritesAndEnters(t *testing.T) {
	vm := newVirtualMachine(t)
	sh(t, tinyImage, metalDir+"/installer/kernel")
	sh(t, "ip address add $1/24 dev switch", managerAddress)
	manager := newManager(t, "tiny")
	config := manager.config(staticUplink())
	config.MAC = vm.card(1)
	vm.args = append(vm.args, "-rtc", "base=2009-01-01", "-device", "qemu-xhci")
	vm.disk("system", "5G", "nvme")
	vm.disk("second", "5G", "virtio-blk-pci")
	vm.disk("stick", "5G", "usb-storage")
	const places = "1 100 1000 3333 5118"
	sh(t, oldContent, places)
	manager.orderInstall("order-1")
	vm.bootInstaller(config, "")

	report := manager.awaitEntering(vm)
	if want := []api.ErasedDisk{{Serial: "system", Method: api.EraseSecureFormat}, {Serial: "second", Method: api.EraseDiscard}}; !slices.Equal(report.Erased, want) {
		t.Errorf("erased %v, want %v", report.Erased, want)
	}
	if !report.Kexec {
		t.Fatal("the new system is entered without kexec")
	}
	vm.awaitConsole("Command line: BOOT_IMAGE=/boot/vmlinuz console=ttyS0 mitigations=off panic=-1 tiny\n")
	vm.awaitConsole("setting system clock to ")
	vm.stop()
	if console := vm.console(); !strings.Contains(console, fmt.Sprint("setting system clock to ", time.Now().UTC().Year())) &&
		!strings.Contains(console, fmt.Sprint("setting system clock to ", time.Now().UTC().Year()-1)) {
		t.Error("the hardware's clock was not set")
	}
	manager.mu.Lock()
	defer manager.mu.Unlock()
	if facts := manager.facts; len(facts.Disks) != 3 || len(facts.NICs) != 1 || facts.NICs[0].MAC != config.MAC {
		t.Errorf("the machine has the disks %v and the cards %v", facts.Disks, facts.NICs)
	}

	for disk, want := range map[string]int{"system": 0, "second": 0, "stick": len(strings.Fields(places))} {
		if got := strings.Count(sh(t, `for at in $2; do dd if=$1 bs=1M skip=$at count=1 status=none | head -c 7; done`, disk, places), "tenant\n"); got != want {
			t.Errorf("disk %s has the tenant's data in %d places, want %d", disk, got, want)
		}
	}
	if table := sh(t, "sfdisk --dump second 2>&1 || true"); !strings.Contains(table, "not contain a recognized partition table") {
		t.Errorf("the second disk has %s", table)
	}
	const root = 1 << 20
	for _, file := range []struct {
		partition  int64
		name, want string
	}{
		{root, protocol.InstalledFile, "order-1\n"},
		{root, "/etc/hostname", "server-1\n"},
		{root, "/etc/systemd/network/05-muster-uplink.network", "PermanentMACAddress=" + config.MAC},
		{report.Target.DataOffset, "/agent/identity.json", "BEGIN CERTIFICATE"},
	} {
		if got := sh(t, `debugfs -R "cat $2" "system?offset=$1"`, fmt.Sprint(file.partition), file.name); !strings.Contains(got, file.want) {
			t.Errorf("%s lacks %q", file.name, file.want)
		}
	}
	sh(t, `debugfs -R "cat $1" "system?offset=1048576" | cmp - "$MUSTER_BIN"`, "/usr/local/bin/muster")
}
