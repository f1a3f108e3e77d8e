package debian

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
)

// writeMenu writes GRUB's menu by hand, because update-grub needs the disk mounted.
func (t tree) writeMenu(id string) error {
	kernel, err := t.kernel()
	if err != nil {
		return err
	}
	return t.write("/boot/grub/grub.cfg", fmt.Sprintf(`set timeout=0
menuentry 'Debian' {
	linux /boot/vmlinuz-%[1]s root=UUID=%[2]s ro %[3]s %[4]s
	initrd /boot/initrd.img-%[1]s
}
`, kernel, id, consoles, kernelQuiet))
}

// installUEFILoader puts shim where firmware looks without a boot entry. The signed GRUB reads /EFI/debian/grub.cfg.
func (b *builder) installUEFILoader(ctx context.Context, disk *os.File, root tree, id string) error {
	esp := tree(b.work + "/esp")
	if err := esp.write("/EFI/debian/grub.cfg", "search --fs-uuid --set=root "+id+"\nset prefix=($root)/boot/grub\nconfigfile $prefix/grub.cfg\n"); err != nil {
		return err
	}
	image := b.work + "/esp.img"
	for _, args := range [][]string{
		{"install", "-D", root.path(shim), esp.path("/EFI/BOOT/BOOTX64.EFI")},
		{"install", "-D", root.path(signedGRUB + "grubx64.efi.signed"), esp.path("/EFI/BOOT/grubx64.efi")},
		{"mkfs.vfat", "-C", "-F", "16", "-n", "ESP", "-S", strconv.Itoa(b.SectorSize), "-s", strconv.Itoa(4096 / b.SectorSize), image, strconv.Itoa((rootStart - espStart) / 1024)},
		{"mcopy", "-s", "-i", image, esp.path("/EFI"), "::"},
		{"dd", "if=" + image, "of=" + disk.Name(), "bs=1M", "seek=" + strconv.Itoa(espStart/mebibyte), "conv=notrunc,sparse"},
	} {
		if err := run(ctx, args[0], args[1:]...); err != nil {
			return err
		}
	}
	return nil
}

// Places in the first sectors of GRUB's boot.img and core.img.
const (
	bootCodeSize    = 440
	bootCoreSector  = 0x5c
	bootDriveCheck  = 0x66
	coreNextSectors = 0x1f4
)

// installBIOSLoader does what grub-install would, which needs a block device.
func (t tree) installBIOSLoader(ctx context.Context, disk *os.File) error {
	const modules, core = "/usr/lib/grub/i386-pc", "/boot/grub/i386-pc/core.img"
	if err := t.run(ctx, "cp", "-r", modules, "/boot/grub/"); err != nil {
		return err
	}
	if err := t.run(ctx, "grub-mkimage", "--format=i386-pc", "--prefix=(,gpt3)/boot/grub", "--output="+core, "biosdisk", "part_gpt", "ext2"); err != nil {
		return err
	}
	first, err := os.ReadFile(t.path(modules + "/boot.img"))
	if err != nil {
		return err
	}
	second, err := os.ReadFile(t.path(core))
	if err != nil {
		return err
	}
	binary.LittleEndian.PutUint64(first[bootCoreSector:], biosStart/512)
	// Two NOPs switch on the check for a BIOS that passes a wrong drive number.
	copy(first[bootDriveCheck:], []byte{0x90, 0x90})
	binary.LittleEndian.PutUint64(second[coreNextSectors:], biosStart/512+1)
	_, err = disk.WriteAt(first[:bootCodeSize], 0)
	_, errCore := disk.WriteAt(second, biosStart)
	return errors.Join(err, errCore)
}
