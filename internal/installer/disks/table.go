//go:build linux

package disks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Types of GPT partitions.
const (
	espType   = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"
	linuxType = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
)

// Partition is one entry of a disk's GPT.
type Partition struct {
	// Node is its device.
	Node string `json:"node"`
	// Start and Size are in bytes.
	Start int64 `json:"start"`
	Size  int64 `json:"size"`
	// Type and UUID are in upper case.
	Type string `json:"type"`
	UUID string `json:"uuid"`
	Name string `json:"name"`
}

// Number is the partition's place in the table, from 1.
func (p Partition) Number() string { return p.Node[len(strings.TrimRight(p.Node, "0123456789")):] }

// IsESP reports whether it is an EFI system partition.
func (p Partition) IsESP() bool { return p.Type == espType }

// Partitions reads a disk's GPT, with any further options for sfdisk.
func Partitions(ctx context.Context, path string, options ...string) ([]Partition, error) {
	output, err := run(ctx, "", "sfdisk", append([]string{"--json", path}, options...)...)
	if err != nil {
		return nil, err
	}
	var dump struct {
		Table struct {
			Label      string      `json:"label"`
			SectorSize int64       `json:"sectorsize"`
			Partitions []Partition `json:"partitions"`
		} `json:"partitiontable"`
	}
	// Some versions put their warning about a misplaced backup GPT first.
	_, document, _ := strings.Cut(string(output), "{")
	if err := json.Unmarshal([]byte("{"+document), &dump); err != nil {
		return nil, fmt.Errorf("the partition table of %s, as sfdisk prints it: %w", path, err)
	}
	if dump.Table.Label != "gpt" {
		return nil, fmt.Errorf("the image on %s has no GPT for the disk's %d-byte sectors; add an image that has", path, dump.Table.SectorSize)
	}
	for i := range dump.Table.Partitions {
		dump.Table.Partitions[i].Start *= dump.Table.SectorSize
		dump.Table.Partitions[i].Size *= dump.Table.SectorSize
	}
	return dump.Table.Partitions, nil
}

// rereadTable has the kernel drop the partitions that it knows, and take up those that the disk has now.
func (d *device) rereadTable() error { return unix.IoctlSetInt(int(d.Fd()), unix.BLKRRPART, 0) }

// publish gives each partition its device, even under a kernel that was built without a parser for GPTs.
func (d *device) publish(ctx context.Context) ([]Partition, error) {
	partitions, err := Partitions(ctx, d.Name())
	if err != nil {
		return nil, err
	}
	if err := d.rereadTable(); err != nil {
		return nil, fmt.Errorf("reading the partition table of %s: %w", d.Name(), err)
	}
	for _, p := range partitions {
		number, _ := strconv.Atoi(p.Number())
		entry := &unix.BlkpgPartition{Start: p.Start, Length: p.Size, Pno: int32(number)}
		request := unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(*entry)), Data: (*byte)(unsafe.Pointer(entry))}
		// EBUSY means that the kernel has found it.
		if err := ioctl(d.File, unix.BLKPG, unsafe.Pointer(&request)); err != nil && !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("adding %s: %w", p.Node, err)
		}
	}
	return partitions, nil
}

// editTable changes the table alone: no signature is wiped, and the kernel is not told.
func editTable(ctx context.Context, script string, args ...string) error {
	_, err := run(ctx, script, "sfdisk", append([]string{"--quiet", "--no-reread", "--no-tell-kernel", "--wipe=never", "--wipe-partitions=never"}, args...)...)
	return err
}

// probe returns what blkid finds in a partition, such as TYPE, UUID and LABEL.
func probe(ctx context.Context, node string) (map[string]string, error) {
	const nothingFound, ambiguous = 2, 8
	output, err := run(ctx, "", "blkid", "--probe", "--output", "export", node)
	if err != nil && !exitedWith(err, nothingFound) && !exitedWith(err, ambiguous) {
		return nil, err
	}
	tags := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		tags[name] = strings.ReplaceAll(value, `\`, "")
	}
	return tags, nil
}
