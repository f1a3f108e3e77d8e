package netboot

import "fmt"

// commandLine has no secret, since every process can read it. The last console is init's.
func commandLine(architecture string) string {
	return "console=tty0 console=" + architectureNamed(architecture).console + ",115200 panic=10 quiet"
}

// grubEntryScript runs the machine's own script, which does not return if it boots.
// Debian's GRUB can only exit with success, which some firmware answers with its menu. So a disk's loader is tried first.
const grubEntryScript = `source "($root)/${net_default_mac}/${grub_cpu}` + grubSuffix + `"
echo "Muster has nothing for ${net_default_mac} to boot."
if [ "$grub_cpu" = arm64 ]; then loader=/EFI/BOOT/BOOTAA64.EFI; else loader=/EFI/BOOT/BOOTX64.EFI; fi
for disk in (hd*,*); do
	if [ -f "$disk$loader" ]; then
		set root="$disk"
		if chainloader "$loader"; then boot; fi
	fi
done
exit
`

// grubScript tries again, because GRUB waits only 30 s for its place among the transfers.
func (s *Server) grubScript(m machine) string {
	return fmt.Sprintf(`echo "Loading Muster's installer from %[1]s."
for tens in 0 1 2; do for ones in 0 1 2 3 4 5 6 7 8 9; do
	if linux "(http,%[1]s)/%[2]s/kernel" %[3]s; then
		if initrd "(http,%[1]s)/%[2]s/initramfs"; then boot; fi
	fi
	sleep 2
done; done
`, s.config.Listen, m.dir(), commandLine(m.Architecture))
}

// ipxeEntryScript exits with a failure, which is what makes any firmware try its next device.
func (s *Server) ipxeEntryScript() string {
	return "#!ipxe\nchain " + s.url("${netX/mac:hexhyp}/${buildarch}"+ipxeSuffix) + " ||\nexit 1\n"
}

// ipxeScript names the initramfs on the command line too, which an older iPXE needs under UEFI.
func (s *Server) ipxeScript(m machine) string {
	return fmt.Sprintf(`#!ipxe
set tries:int32 0
:load
imgfree
kernel %[1]s/kernel initrd=initramfs %[2]s && initrd %[1]s/initramfs && boot ||
inc tries
iseq ${tries} 30 && exit 1 ||
sleep 2
goto load
`, s.url(m.dir()), commandLine(m.Architecture))
}

func mediaScript(architecture string) string {
	return fmt.Sprintf(`echo "Loading Muster's installer."
if linux /kernel %s; then
	if initrd /initrd /%s; then boot; fi
fi
exit
`, commandLine(architecture), isoConfigFile)
}
