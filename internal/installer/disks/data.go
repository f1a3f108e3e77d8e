//go:build linux

package disks

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
)

const (
	// DataLabel names the data partition, and its file system.
	DataLabel = "muster-data"
	// DataDir is where a host mounts it.
	DataDir = "/var/lib/muster"

	// dataFeatures are spelled out, because the image's e2fsck may be older than the installer's mke2fs and refuse its defaults.
	dataFeatures = "none,has_journal,ext_attr,resize_inode,dir_index,filetype,extent,64bit,flex_bg," +
		"sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum"
)

// dataEnd is where the data partition ends. It depends on the disk alone, and leaves room for any backup GPT.
func (d *device) dataEnd() int64 { return (d.size - mebibyte) / mebibyte * mebibyte }

// CheckData makes sure that the data partition's file system begins at an offset, whatever the partition table says.
// It writes nothing, and so judges only the superblock: the rest is not consistent until the journal has been replayed.
func CheckData(_ context.Context, path string, offset int64) error {
	d, err := open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer d.Close()
	fault, err := d.dataFault(offset)
	if fault != "" {
		return fmt.Errorf("%s has no intact data partition at byte %d: %s. Repair it from a rescue system, or give its data up and install with --erase", path, offset, fault)
	}
	return err
}

func (d *device) dataFault(offset int64) (string, error) {
	if offset <= 0 || offset%blockSize != 0 || offset >= d.dataEnd() {
		return "no partition can begin there", nil
	}
	block, err := d.read(extent{offset, blockSize})
	if err != nil {
		return "", err
	}
	// The offsets are those of struct ext4_super_block.
	super := block[1024:2048]
	number := func(at int) uint32 { return binary.LittleEndian.Uint32(super[at:]) }
	blocks := uint64(number(0x150))<<32 | uint64(number(0x4))
	switch label := strings.TrimRight(string(super[0x78:0x88]), "\x00"); {
	case uint16(number(0x38)) != 0xef53:
		return "there is no ext4 file system", nil
	case label != DataLabel:
		return fmt.Sprintf("the file system there has the label %q", label), nil
	case number(0x3fc) != ^crc32.Checksum(super[:0x3fc], crc32.MakeTable(crc32.Castagnoli)):
		return "its superblock is damaged", nil
	case blocks > uint64(d.dataEnd()-offset)>>(10+number(0x18)):
		return "its file system is larger than the rest of the disk", nil
	}
	return "", nil
}

// formatData leaves the zeroing of tables to the new system, which does it in the background.
func formatData(ctx context.Context, node string) error {
	if _, err := run(ctx, "", "wipefs", "--all", "--force", "--quiet", node); err != nil {
		return err
	}
	_, err := run(ctx, "", "mke2fs", "-q", "-F", "-t", "ext4", "-O", dataFeatures, "-b", "4096", "-I", "256", "-i", "16384", "-m", "1",
		"-L", DataLabel, "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard", node)
	return err
}

// checkExt4 makes only the repairs that a boot would.
func checkExt4(ctx context.Context, node string, flags ...string) error {
	const repaired = 1
	output, err := run(ctx, "", "e2fsck", append(flags, "-p", node)...)
	if err != nil && !exitedWith(err, repaired) {
		return fmt.Errorf("%w %.500s", err, output)
	}
	return nil
}
