//go:build linux

package linux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/lab/qemu"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// metalDir has what `make vm-image` builds for bare hosts.
var metalDir = cmp.Or(os.Getenv("MUSTER_METAL_IMAGE"), "/usr/local/lib/muster/metal")

const hostAddress = "192.0.2.10"

func staticUplink() protocol.Uplink {
	return protocol.Uplink{Address: netip.MustParsePrefix(hostAddress + "/24"), Gateway: netip.MustParseAddr(managerAddress)}
}

func sh(t testing.TB, script string, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Stderr = &complaint
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &complaint)
	}
	return string(printed)
}

// virtualMachine has its cards on the bridge switch, in the test's sealed namespace. Its files are in the working directory.
type virtualMachine struct {
	t     testing.TB
	args  []string
	ended chan struct{}
	stop  func()
}

func newVirtualMachine(t testing.TB, files ...string) *virtualMachine {
	testenv.NeedRoot(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the installer's files are for x86-64")
	}
	testenv.Need(t, "ip", "cpio", "zstd", "sfdisk", "mke2fs", "debugfs", "busybox")
	if _, err := exec.LookPath(qemu.Program); err != nil {
		testenv.Unable(t, "this test needs QEMU; run `make vm-image`")
	}
	for _, file := range append(files, metalDir+"/installer/kernel", metalDir+"/installer/initramfs") {
		if _, err := os.Stat(file); err != nil {
			testenv.Unable(t, "this test needs "+file+"; run `make vm-image`")
		}
	}
	if _, err := os.Stat(os.Getenv("MUSTER_BIN")); err != nil {
		testenv.Unable(t, "this test needs muster at $MUSTER_BIN; run `make test`")
	}
	t.Chdir(t.TempDir())
	sh(t, "mkdir added; ip link add switch up type bridge")
	t.Cleanup(func() { sh(t, "ip link delete switch") })
	// Without -nodefaults there would be a card on QEMU's own network, which leads out of the namespace.
	args := []string{"-machine", "q35", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "file:console", "-m", "1536", "-device", "virtio-rng-pci"}
	return &virtualMachine{t: t, args: append(args, qemu.Processor()...)}
}

// card returns the new card's MAC. LACP uses no card whose speed is unknown.
func (vm *virtualMachine) card(n int) string {
	tap, mac := fmt.Sprint("tap", n), fmt.Sprintf("52:54:00:00:00:%02x", n)
	sh(vm.t, "ip tuntap add $1 mode tap; ip link set $1 master switch up", tap)
	vm.t.Cleanup(func() { sh(vm.t, "ip link delete $1", tap) })
	vm.args = append(vm.args, "-netdev", "tap,script=no,downscript=no,id="+tap+",ifname="+tap, "-device", "virtio-net-pci,romfile=,speed=1000,duplex=full,netdev="+tap+",mac="+mac)
	return mac
}

// disk makes an empty file, whose name is the disk's serial number too.
func (vm *virtualMachine) disk(name, size, device string) {
	sh(vm.t, "truncate --size $1 $2", size, name)
	vm.args = append(vm.args, "-drive", "if=none,format=raw,cache=unsafe,discard=unmap,id="+name+",file="+name, "-device", device+",drive="+name+",serial="+name)
}

// bootInstaller puts the directory added in the initramfs too. A script runs before the installer, and leaves the machine to it.
func (vm *virtualMachine) bootInstaller(config protocol.InstallerConfig, script string) {
	if err := os.WriteFile("added"+protocol.InstallerConfigFile, must(json.Marshal(config)), 0o600); err != nil {
		vm.t.Fatal(err)
	}
	// The kernel hands init the arguments that it does not know.
	commandLine := "console=tty0 console=ttyS0 quiet panic=-1 mitigations=off unknown"
	if script != "" {
		sh(vm.t, `cp "$(command -v busybox)" added/; printf '#!/busybox sh\n/busybox mknod /dev/null c 1 3\n%s\nexec /init\n' "$1" >added/before; chmod +x added/before`, script)
		commandLine += " rdinit=/before"
	}
	sh(vm.t, `cp "$1" initramfs; truncate --size %4 initramfs; ln -s "$MUSTER_BIN" added/init
		cd added; find . -mindepth 1 | cpio --create --format newc --dereference --quiet >>../initramfs`, metalDir+"/installer/initramfs")
	vm.boot("-kernel", metalDir+"/installer/kernel", "-initrd", "initramfs", "-append", commandLine)
}

func (vm *virtualMachine) boot(args ...string) {
	cmd := exec.Command(qemu.Program, append(args, vm.args...)...)
	cmd.Stderr, cmd.SysProcAttr = vm.t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		vm.t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait()
	}()
	vm.ended, vm.stop = ended, func() {
		_ = cmd.Process.Kill()
		<-ended
	}
	vm.t.Cleanup(vm.stop)
	vm.t.Cleanup(func() {
		if _, isTest := vm.t.(*testing.T); vm.t.Failed() || isTest && testing.Verbose() {
			vm.t.Log("the console:\n" + vm.console())
		}
	})
}

func (vm *virtualMachine) console() string {
	text, _ := os.ReadFile("console")
	return strings.ToValidUTF8(strings.NewReplacer("\r", "", "\x1b", "").Replace(string(text)), "")
}

// await gives up as soon as the machine is off.
func (vm *virtualMachine) await(what string, check func() error) {
	vm.t.Helper()
	testenv.Within(vm.t, 15*time.Minute, 200*time.Millisecond, what, func() error {
		select {
		case <-vm.ended:
			if err := check(); err != nil {
				vm.t.Fatalf("the machine is off, before %s: %v", what, err)
			}
			return nil
		default:
			return check()
		}
	})
}

func (vm *virtualMachine) awaitConsole(text string) {
	vm.t.Helper()
	vm.await("the console has "+text, func() error {
		if !strings.Contains(vm.console(), text) {
			return os.ErrNotExist
		}
		return nil
	})
}
