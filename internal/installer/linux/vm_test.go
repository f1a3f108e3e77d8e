//go:build linux

package linux

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/protocol"
)

const firmware, firmwareVariables = "/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"

func needVM(t testing.TB) {
	if os.Getenv("MUSTER_VM") != "true" {
		t.Skip("this takes minutes; run `make test-vm`")
	}
}

// oldEntries gives the firmware three entries: one for the system's disk, and two for a stick, of which one is Muster's.
const oldEntries = `for system in proc:proc sysfs:sys devtmpfs:dev; do /busybox mount -t ${system%:*} none /${system#*:}; done
	/usr/sbin/modprobe -a efivarfs nvme xhci-pci usb-storage sd_mod
	/busybox mount -t efivarfs none /sys/firmware/efi/efivars
	until [ -e /dev/nvme0n1p1 -a -e /dev/sda1 ]; do /busybox sleep 1; done
	for entry in nvme0n1:Replaced sda:Muster sda:Rescue; do /usr/bin/efibootmgr --quiet --create --disk /dev/${entry%:*} --label ${entry#*:} --loader old.efi; done
	/usr/bin/efibootmgr | /busybox grep -c old.efi | /busybox sed 's/$/ old entries/'
	/busybox umount /sys/firmware/efi/efivars /sys /dev /proc`

func TestVMBondAndVLANLastFromTheInstallerIntoDebian(t *testing.T) {
	needVM(t)
	vm := newVirtualMachine(t, metalDir+"/disk.raw", firmware, firmwareVariables)
	routeVLAN(t, 40)
	manager := newManager(t, metalDir+"/disk.raw")
	var agentCalled atomic.Bool
	manager.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) > 0 && r.TLS.PeerCertificates[0].Subject.CommonName == "server-1" {
			agentCalled.Store(true)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	uplink := staticUplink()
	uplink.MACs, uplink.BondMode, uplink.VLAN = []string{vm.card(1), vm.card(2)}, "active-backup", 40
	vm.args = append(vm.args, "-device", "qemu-xhci", "-drive", "if=pflash,format=raw,readonly=on,file="+firmware, "-drive", "if=pflash,format=raw,file=variables")
	vm.disk("system", "8G", "nvme")
	vm.disk("stick", "64M", "usb-storage")
	sh(t, `cp "$1" variables; for disk in system stick; do printf 'label: gpt\nstart=1MiB\n' | sfdisk --quiet $disk; done`, firmwareVariables)
	key := must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	manager.orderInstall("order-1", string(ssh.MarshalAuthorizedKey(key.PublicKey())))
	vm.bootInstaller(manager.config(uplink), oldEntries)
	vm.awaitConsole("3 old entries")
	if !manager.awaitEntering(vm).Kexec {
		t.Fatal("the new system is entered without kexec")
	}

	const labels = `cd /sys/firmware/efi/efivars; label() { cat Boot$1-* | tail -c +11 | tr '\0' '\n' | sed -z 's/\n\n\n.*//' | tr -d '\n'; echo; }; `
	kexecLine := vm.run(key, "cat /proc/cmdline")
	if got := vm.run(key, "cat /sys/class/net/bond0/bonding/mode; wc -w </sys/class/net/bond0/bonding/slaves"); got != "active-backup 1\n2\n" {
		t.Errorf("the bond has the mode and the count of cards %q", got)
	}
	order := strings.Split(vm.run(key, labels+`for n in $(od -An -v -j4 -tx2 BootOrder-* | tr a-f A-F); do label $n; done`), "\n")
	if order[0] != entryLabel || slices.Contains(order[1:], entryLabel) || slices.Contains(order, "Replaced") || !slices.Contains(order, "Rescue") {
		t.Errorf("the boot order is %q", order)
	}
	vm.await("the agent calls", func() error {
		if !agentCalled.Load() {
			return errors.New("it has not")
		}
		return nil
	})

	vm.run(key, "sync")
	vm.stop()
	vm.boot()
	if got := vm.run(key, labels+`label $(od -An -j4 -tx2 BootCurrent-* | tr a-f A-F)`); got != entryLabel+"\n" {
		t.Errorf("the firmware has booted %q", got)
	}
	if got := vm.run(key, "cat /proc/cmdline"); got != kexecLine {
		t.Errorf("GRUB gives the kernel %q, and kexec gave it %q", got, kexecLine)
	}
}

// routeVLAN puts the manager where only tagged frames reach it. It tags them itself, since the test's kernel may have no VLANs.
func routeVLAN(t *testing.T, id byte) {
	open := func(name string) *os.File {
		tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: name}, Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
		if err := netlink.LinkAdd(tap); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = tap.Fds[0].Close() })
		return tap.Fds[0]
	}
	trunk, access := open("trunk"), open("access")
	// The bridge would answer for the manager's address, untagged.
	sh(t, "ip link set switch arp off; ip link set trunk master switch up; ip link set access up; ip address add $1/24 dev access", managerAddress)
	relay := func(from, to *os.File, oldTag, newTag []byte) {
		const addresses = 12
		for frame := make([]byte, 2000); ; {
			length, err := from.Read(frame)
			if err != nil {
				return
			}
			if rest, ok := bytes.CutPrefix(frame[addresses:length], oldTag); ok {
				_, _ = to.Write(slices.Concat(frame[:addresses], newTag, rest))
			}
		}
	}
	tag := []byte{0x81, 0, 0, id}
	go relay(trunk, access, tag, nil)
	go relay(access, trunk, nil, tag)
}

// run waits until the installed system has run a command for root.
func (vm *virtualMachine) run(key ssh.Signer, command string) string {
	vm.t.Helper()
	var printed []byte
	vm.await("the system runs "+command, func() error {
		config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(), Timeout: 5 * time.Second}
		client, err := ssh.Dial("tcp", hostAddress+":22", config)
		if err != nil {
			return err
		}
		defer client.Close()
		session, err := client.NewSession()
		if err != nil {
			return err
		}
		if printed, err = session.CombinedOutput(command); err != nil {
			vm.t.Fatalf("%s: %v\n%s", command, err, printed)
		}
		return nil
	})
	return string(printed)
}

// killWorker does so once the test's manager has heard from it.
const killWorker = `(until /busybox wget -q -O /heard http://` + managerAddress + `:8080/; do /busybox sleep 1; done 2>/errors
	/busybox kill -QUIT $(/busybox grep -ls '^` + workerName + `' /proc/[0-9]*/cmdline | /busybox cut -d/ -f3)) &`

func TestVMAnInstallerThatCrashesStartsAgainAsTheSameOne(t *testing.T) {
	needVM(t)
	vm := newVirtualMachine(t)
	sh(t, "truncate --size 1M empty; ip address add $1/24 dev switch", managerAddress)
	manager := newManager(t, "empty")
	// The second worker finds the first one's bond, whose first card is missing.
	uplink := staticUplink()
	uplink.MACs, uplink.BondMode = []string{"52:54:00:00:00:99", vm.card(1)}, "802.3ad"
	vm.disk("only", "1G", "ide-hd,bus=ide.0")
	vm.bootInstaller(manager.config(uplink), killWorker)
	awaitReport := func(what string, is func(protocol.InstallerReport) bool) {
		vm.await(what, func() error {
			manager.mu.Lock()
			defer manager.mu.Unlock()
			if !is(manager.report) {
				return errors.New("it has not")
			}
			return nil
		})
	}
	awaitReport("the installer reports", func(r protocol.InstallerReport) bool { return r.Secret != "" })
	signal := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	defer signal.Close()
	go func() { _ = signal.ListenAndServe() }()
	vm.awaitConsole("starts again")

	// No disk has the serial number that this order asks for.
	manager.orderInstall("order-1")
	awaitReport("a failure quotes the first worker's end", func(r protocol.InstallerReport) bool { return strings.Contains(r.Log, "starts again") })
	manager.mu.Lock()
	if len(manager.secrets) != 1 {
		t.Errorf("the manager has seen %d installers", len(manager.secrets))
	}
	manager.order = &protocol.InstallOrder{ID: "order-2", Host: "server-1", Erase: true}
	manager.mu.Unlock()
	vm.awaitConsole("reboot: Power down")
}
