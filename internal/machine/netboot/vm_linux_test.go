package netboot

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

const (
	installerDir = "/usr/local/lib/muster/metal/installer"
	ovmf         = "/usr/share/OVMF/OVMF_%s_4M.ms.fd"
	siteRange    = "dhcp-range=10.9.0.100,10.9.0.200"
)

// actAsInit is this program in a virtual machine. It shows that all three parts of the initramfs have arrived.
func actAsInit() {
	config, _ := os.ReadFile("/muster.json")
	_, noModules := os.Stat("/lib/modules")
	log := make([]byte, 1<<20)
	n, _ := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	fmt.Printf("\ninit has %s, modules %t, unpacked %t, Secure Boot %t\n",
		config, noModules == nil, !bytes.Contains(log[:n], []byte("unpacking failed")), bytes.Contains(log[:n], []byte("Secure boot enabled")))
	// This waits until the serial port has sent it.
	_ = unix.IoctlSetInt(1, unix.TCSBRK, 1)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
}

func initSays(boot *Boot, secure bool) string {
	return fmt.Sprintf("init has %s, modules true, unpacked true, Secure Boot %t", boot.Config, secure)
}

func newVMSite(t *testing.T) *site {
	if os.Getenv("MUSTER_VM") != "true" {
		t.Skip("this test boots a virtual machine; run `make test-vm`")
	}
	testenv.Need(t, "qemu-system-x86_64")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return newSiteWith(t, self, func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(installerDir, name))
		if err != nil {
			t.Fatalf("%v; run `make vm-image`", err)
		}
		return data
	})
}

// uefi is OVMF with Secure Boot on.
func (s *site) uefi() []string {
	variables := filepath.Join(s.TempDir(), "variables")
	s.sh("cp "+ovmf+" %s", "VARS", variables)
	return []string{
		"-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on",
		"-drive", "if=pflash,format=raw,readonly=on,file=" + fmt.Sprintf(ovmf, "CODE"), "-drive", "if=pflash,format=raw,file=" + variables,
		"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n",
	}
}

var (
	bios       = []string{"-machine", "q35,graphics=off"}
	withoutPXE = []string{"-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n"}
)

// card boots first. Under UEFI it has no ROM, which would be iPXE.
func (s *site) card(bridge string, rom bool) []string {
	s.sh("ip tuntap add vm mode tap; ip link set vm master %s up", bridge)
	s.Cleanup(func() { s.sh("ip link del vm") })
	device := "virtio-net-pci,netdev=net,bootindex=1,mac=" + dueMAC
	if !rom {
		device += ",romfile="
	}
	return []string{"-netdev", "tap,id=net,ifname=vm,script=no,downscript=no", "-device", device}
}

const diskSays = "The disk has booted"

// disk boots second, under UEFI.
func (s *site) disk() []string {
	dir := s.TempDir()
	for name, data := range map[string][]byte{
		"EFI/BOOT/BOOTX64.EFI": s.file(api.InstallerShim), "EFI/BOOT/grubx64.efi": s.file(api.InstallerGRUBCD),
		"boot/grub/grub.cfg": []byte("echo " + diskSays + "\nhalt\n"),
	} {
		s.check(contentOf(data).save(filepath.Join(dir, name)))
	}
	return []string{"-drive", "if=none,id=disk,readonly=on,format=raw,file=fat:" + dir, "-device", "virtio-blk-pci,drive=disk,bootindex=2"}
}

var escapes = regexp.MustCompile(`\x1b(\[[0-9;=?]*)?[a-zA-Z]|\r`)

// start runs a machine. The function waits until it is off, and checks that its console has shown a text.
func (s *site) start(parts ...[]string) (finish func(want string) string) {
	ctx, cancel := context.WithTimeout(s.Context(), 15*time.Minute)
	path := filepath.Join(s.TempDir(), "console")
	cmd := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt", "-m", "1024",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "file:"+path, "-device", "virtio-rng-pci")
	for _, part := range parts {
		cmd.Args = append(cmd.Args, part...)
	}
	cmd.Stderr = s.Output()
	s.check(cmd.Start())
	s.Cleanup(cancel)
	return func(want string) string {
		err := cmd.Wait()
		raw, _ := os.ReadFile(path)
		console := escapes.ReplaceAllString(string(raw), "")
		s.Logf("after %s of processor time, the console has:\n%s", (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Second), console)
		if err != nil || !strings.Contains(console, want) {
			s.Fatalf("QEMU ended with %v, and the console should have %q", err, want)
		}
		return console
	}
}

func (s *site) awaitRequests(file string, want int64) {
	asked := s.source.asked[digestOf(s.file(file))]
	testenv.Within(s, 10*time.Minute, 20*time.Millisecond, "the machine asks for "+file, func() error {
		if n := asked.Load(); n < want {
			return fmt.Errorf("it has asked %d times, not %d", n, want)
		}
		return nil
	})
}

// documentedDnsmasq returns the lines that the manual tells a site to add.
func (s *site) documentedDnsmasq() string {
	page, err := os.ReadFile("../../../docs/tasks/network-boot.md")
	s.check(err)
	lines := regexp.MustCompile(`(?m)^dhcp-.*$`).FindAllString(string(page), -1)
	return strings.ReplaceAll(strings.Join(lines, "\n"), "10.0.0.5", "10.9.0.2")
}

func TestVMBootsByPXEWithALease(t *testing.T) {
	s := newVMSite(t)
	s.serve(DHCPLease)
	boot := s.makeDue(dueMAC)
	s.start(s.uefi(), s.card("lan", false))(initSays(boot, true))
}

func TestVMWaitsInLineLongerThanGRUBWould(t *testing.T) {
	s := newVMSite(t)
	places := semaphore.NewWeighted(1)
	s.check(places.Acquire(t.Context(), 1))
	s.serveWith(s.config(manager, DHCPLease), func(server *Server) { server.transfers.places = places })
	boot := s.makeDue(dueMAC)
	finish := s.start(s.uefi(), s.card("lan", false))
	s.awaitRequests(api.InstallerKernel, 2)
	places.Release(1)
	finish(initSays(boot, true))
}

func TestVMBootsFromTheISO(t *testing.T) {
	s := newVMSite(t)
	s.serve(DHCPOff)
	boot := s.makeDue("token " + token)
	iso := filepath.Join(s.TempDir(), "installer.iso")
	s.check(os.WriteFile(iso, s.get("media/"+token+".iso"), 0o600))
	// A BMC's drive is on USB.
	drive := []string{"-drive", "if=none,id=cd,media=cdrom,format=raw,file=" + iso, "-device", "qemu-xhci", "-device", "usb-storage,drive=cd,bootindex=1"}
	s.start(s.uefi(), drive)(initSays(boot, true))
}

func TestVMBootsByPXEBesideADHCPServer(t *testing.T) {
	s := newVMSite(t)
	s.serve(DHCPProxy)
	s.dnsmasq(s.machine("lan", "", "10.9.0.1/24"), siteRange)
	boot := s.makeDue(dueMAC)
	s.start(s.uefi(), s.card("lan", false))(initSays(boot, true))
}

func TestVMBootsByPXEThroughARelay(t *testing.T) {
	s := newVMSite(t)
	router := s.addRouter()
	s.serve(DHCPProxy)
	server := s.machine("lan", "", "10.9.0.3/24")
	server.Sh("ip route add 10.9.1.0/24 via 10.9.0.1")
	s.dnsmasq(server, "dhcp-range=10.9.1.100,10.9.1.200,255.255.255.0", "dhcp-option=option:router,10.9.1.1")
	s.dnsmasq(router, "dhcp-relay=10.9.1.1,10.9.0.2", "dhcp-relay=10.9.1.1,10.9.0.3")
	boot := s.makeDue(dueMAC)
	s.start(s.uefi(), s.card("far", false))(initSays(boot, true))
}

func TestVMBootsAsTheSitesDHCPServerSays(t *testing.T) {
	for name, firmware := range map[string][]string{"PXE": nil, "HTTP": withoutPXE} {
		t.Run(name, func(t *testing.T) {
			s := newVMSite(t)
			s.serve(DHCPOff)
			s.dnsmasq(s.addRouter(), "dhcp-range=10.9.1.100,10.9.1.200", s.documentedDnsmasq())
			boot := s.makeDue(dueMAC)
			s.start(s.uefi(), firmware, s.card("far", false))(initSays(boot, true))
		})
	}
}

func TestVMThatIsNotDueBootsItsDisk(t *testing.T) {
	for bridge, reachesGRUB := range map[string]bool{"lan": false, "far": true} {
		t.Run(bridge, func(t *testing.T) {
			s := newVMSite(t)
			s.serve(DHCPOff)
			s.dnsmasq(s.addRouter(), siteRange, "dhcp-range=10.9.1.100,10.9.1.200", s.documentedDnsmasq())
			console := s.start(s.uefi(), s.card(bridge, false), s.disk())(diskSays)
			if strings.Contains(console, "Muster has nothing") != reachesGRUB {
				t.Errorf("whether the machine reached GRUB should be %t", reachesGRUB)
			}
		})
	}
}

func TestVMBootsByHTTP(t *testing.T) {
	s := newVMSite(t)
	s.serve(DHCPProxy)
	s.dnsmasq(s.machine("lan", "", "10.9.0.1/24"), siteRange)
	boot := s.makeDue(dueMAC)
	console := s.start(s.uefi(), s.card("lan", false), withoutPXE)(initSays(boot, true))
	if !strings.Contains(console, "URI: "+managerURL) {
		t.Error("the firmware has not booted by HTTP")
	}
}

func TestVMWithABIOSBootsBesideADHCPServer(t *testing.T) {
	s := newVMSite(t)
	s.serve(DHCPProxy)
	s.dnsmasq(s.machine("lan", "", "10.9.0.1/24"), siteRange)
	boot := s.makeDue(dueMAC)
	s.start(bios, s.card("lan", true))(initSays(boot, false))
}

func TestVMWithABIOSLoadsIPXEAndOutlastsAFailure(t *testing.T) {
	s := newVMSite(t)
	s.source.failOnce.Store(digestOf(s.file(api.InstallerInitramfs)), true)
	s.serve(DHCPOff)
	boot := s.makeDue(dueMAC)
	// QEMU's ROM is iPXE already, so at first it is treated as if it were not.
	server := s.machine("lan", "", "10.9.0.1/24")
	stop := s.dnsmasq(server, siteRange, "dhcp-boot=ipxe.pxe,,10.9.0.2")
	finish := s.start(bios, s.card("lan", true))
	s.awaitRequests(api.InstallerIPXE, 1)
	stop()
	s.dnsmasq(server, siteRange, s.documentedDnsmasq())
	finish(initSays(boot, false))
}
