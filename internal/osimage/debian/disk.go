package debian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/diskfs/go-diskfs/partition/gpt"
	"github.com/google/uuid"
)

// The disk's layout, in bytes. The root comes last, so that it can grow.
const (
	mebibyte  = 1 << 20
	biosStart = 1 * mebibyte
	espStart  = 2 * mebibyte
	rootStart = 66 * mebibyte
)

func (b *builder) makeDisk(ctx context.Context, path string) error {
	b.Step("Installing Debian's packages")
	id := uuid.NewString()
	root, err := b.makeSystem(ctx, id)
	if err != nil {
		return err
	}
	b.Step("Writing the disk")
	disk, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(b.fillDisk(ctx, disk, root, id), disk.Close())
}

func (b *builder) fillDisk(ctx context.Context, disk *os.File, root tree, id string) error {
	if err := root.writeMenu(id); err != nil {
		return err
	}
	// A BIOS reads only disks with sectors of 512 bytes.
	if b.SectorSize == 512 {
		if err := root.installBIOSLoader(ctx, disk); err != nil {
			return err
		}
	}
	rootSize, err := root.roomNeeded(ctx)
	if err != nil {
		return err
	}
	if err := writeTable(disk, rootSize, b.SectorSize); err != nil {
		return err
	}
	if err := b.installUEFILoader(ctx, disk, root, id); err != nil {
		return err
	}
	// The journal is sized for the file system that this one will grow into.
	return run(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-T", "default", "-b", "4096", "-L", "root", "-U", id, "-J", "size=64", "-m", "1",
		"-d", string(root), "-E", "nodiscard,offset="+strconv.Itoa(rootStart), disk.Name(), fmt.Sprintf("%dk", rootSize/1024))
}

// roomNeeded is what a file system takes to hold the tree, its own tables and journal, and a little more.
func (t tree) roomNeeded(ctx context.Context) (int64, error) {
	var bytes, files int64
	for flag, sum := range map[string]*int64{"--bytes": &bytes, "--inodes": &files} {
		total, err := output(command(ctx, "du", "--summarize", flag, string(t)))
		if err != nil {
			return 0, err
		}
		if _, err := fmt.Sscan(total, sum); err != nil {
			return 0, err
		}
	}
	// Each file may waste a block, and mke2fs makes one inode for every 16 KiB.
	size := max((bytes+files*4096)*21/20+128*mebibyte, files*20<<10)
	return (size/mebibyte + 1) * mebibyte, nil
}

func writeTable(disk *os.File, rootSize int64, sectorSize int) error {
	end := rootStart + rootSize
	if err := disk.Truncate(end + mebibyte); err != nil {
		return err
	}
	table := gpt.Table{LogicalSectorSize: sectorSize, PhysicalSectorSize: sectorSize, ProtectiveMBR: true}
	add := func(name string, kind gpt.Type, from, to int64) {
		sector := int64(sectorSize)
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: len(table.Partitions) + 1, Name: name, Type: kind, Start: uint64(from / sector), End: uint64(to/sector - 1), Size: uint64(to - from),
		})
	}
	add("bios", gpt.BIOSBoot, biosStart, espStart)
	add("esp", gpt.EFISystemPartition, espStart, rootStart)
	add("root", gpt.LinuxRootX86_64, rootStart, end)
	return table.Write(disk, end+mebibyte)
}
