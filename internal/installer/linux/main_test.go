//go:build linux

package linux

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/disks/diskstest"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

const containerVariable = "MUSTER_TEST_CONTAINER"

func TestMain(m *testing.M) {
	// MUSTER_BIN may name this program, which is quicker to build than muster.
	RunIfInit(os.Stderr)
	if dir := os.Getenv(containerVariable); dir != "" {
		fmt.Println(askInContainer(dir))
		return
	}
	testenv.Main(m)
}

// askInContainer only asks the guard, and would start no installer whatever that says.
func askInContainer(dir string) string {
	for _, err := range []error{unix.Mount("rootfs", dir, "tmpfs", 0, ""), os.WriteFile(filepath.Join(dir, protocol.InstallerConfigFile), []byte("{}"), 0o600), unix.Chroot(dir)} {
		if err != nil {
			return err.Error()
		}
	}
	return fmt.Sprint("pid ", os.Getpid(), " ", inInstallerInitramfs())
}

func TestAContainerWithItsRootInMemoryIsNoInstaller(t *testing.T) {
	testenv.NeedRoot(t)
	child := exec.Command(self)
	child.Env = append(os.Environ(), containerVariable+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	if answer, err := child.CombinedOutput(); err != nil || string(answer) != "pid 1 false\n" {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestADiskIsFoundAgainOrRefused(t *testing.T) {
	disk := func(name, serial, size string) api.Disk {
		return api.Disk{Name: name, Serial: serial, Size: resource.MustParse(size)}
	}
	stick, lun := disk("sdc", "stick", "1Ti"), disk("sdd", "lun", "1Ti")
	stick.Removable, lun.Remote = true, true
	now := []api.Disk{disk("sda", "B", "1Ti"), disk("sdb", "A", "1Ti"), stick, lun, disk("sde", "twin", "1Ti"), disk("sdf", "twin", "1Ti"), disk("sdg", "", "1Ti")}
	if device, err := deviceOf(disk("sda", "A", "1Ti"), now); device != "/dev/sdb" {
		t.Errorf("the disk that was sda is %q, %v", device, err)
	}
	for want, listed := range map[string]api.Disk{
		"has gone":           disk("sda", "C", "1Ti"),
		"may be another":     disk("sdb", "A", "2Ti"),
		"stick is removable": disk("sdc", "stick", "1Ti"),
		"lun is removable":   disk("sdd", "lun", "1Ti"),
		"both call":          disk("sde", "twin", "1Ti"),
		"no serial number":   disk("sdg", "", "1Ti"),
	} {
		if device, err := deviceOf(listed, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %v; want an error with %q", device, err, want)
		}
	}
}

func TestOnlyEntriesOfMusterAndOfReplacedPartitionsAreStale(t *testing.T) {
	const replaced, other = "11111111-aaaa-4aaa-8aaa-111111111111", "22222222-aaaa-4aaa-8aaa-222222222222"
	listing := strings.Join([]string{
		"BootCurrent: 0001", "BootOrder: 000A,0001",
		"Boot0001* PXE\tPciRoot(0x0)/Pci(0x2,0x0)/MAC(525400000001,1)", "      dp: 02 01 0c 00",
		"Boot0002* debian\tHD(1,GPT," + replaced + `,0x800,0x20000)/File(\EFI\debian\shimx64.efi)`,
		"Boot0003* Muster rescue\tHD(1,GPT," + other + `,0x800,0x20000)/File(\rescue.efi)`,
		"Boot0004  old\tPciRoot(0x0)/Pci(0x3,0x0)/NVMe(0x1,00-00)/HD(2,GPT," + replaced + `,0x800,0x20000)/\old.efi`,
		"Boot000A* Muster\tHD(1,GPT," + other + `,0x800,0x20000)/File(\EFI\BOOT\BOOTX64.EFI)`,
	}, "\n")
	if got := staleEntries(listing, []string{replaced, ""}); !slices.Equal(got, []string{"0002", "0004", "000A"}) {
		t.Errorf("got %v", got)
	}
}

func TestPrefersTheLoaderThatSecureBootAccepts(t *testing.T) {
	esp := fstest.MapFS{"EFI/debian/shimx64.efi": {}, "EFI/BOOT/BOOTX64.EFI": {}, "efi/debian/grubx64.efi": {}, "EFI/debian/shimaa64.efi": {}}
	for _, want := range []string{`\EFI\debian\shimx64.efi`, `\EFI\BOOT\BOOTX64.EFI`, `\efi\debian\grubx64.efi`, ""} {
		if got, err := findLoader(esp, "amd64"); got != want || (err == nil) != (want != "") {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		delete(esp, strings.TrimPrefix(strings.ReplaceAll(want, `\`, "/"), "/"))
	}
}

func TestTheRingKeepsTheLastWholeLines(t *testing.T) {
	tail := &ring{}
	for i := range 10000 {
		fmt.Fprintln(tail, "line", i)
	}
	if got := tail.String(); len(got) > ringSize || len(got) < ringSize-20 || !strings.HasPrefix(got, "line ") || !strings.HasSuffix(got, "line 9999\n") {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

func TestEveryBusAsksForItsDrivers(t *testing.T) {
	sys := diskstest.Tree(t, map[string]string{
		"bus/auxiliary/devices/mlx4_core.eth.0/uevent": "MODALIAS=auxiliary:mlx4_core.eth\n",
		"bus/pci/devices/0000:00:03.0/uevent":          "PCI_CLASS=20000\nMODALIAS=pci:v15B3\n",
		"bus/platform/devices/plain/uevent":            "DRIVER=plain\n",
	})
	if got := aliasesIn(sys); !slices.Equal(got, []string{"auxiliary:mlx4_core.eth", "pci:v15B3"}) {
		t.Error(got)
	}
}
