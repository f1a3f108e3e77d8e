//go:build linux

package disks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// Fit makes the image on a block device fill it. The root grows up to dataOffset, and the data partition takes the rest.
// With keepData that must be there already, and is not formatted. The image's partitions keep their UUIDs, by which it may boot.
func Fit(ctx context.Context, path string, dataOffset int64, keepData bool) error {
	d, err := open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer d.Close()
	// The lock keeps udev, where there is one, from opening the partitions while they change.
	if err := unix.Flock(int(d.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	if dataOffset <= 0 || dataOffset%blockSize != 0 || dataOffset >= d.dataEnd() {
		return fmt.Errorf("%s has %d bytes, so no data partition can begin at byte %d; choose a larger disk", path, d.size, dataOffset)
	}
	if keepData {
		if err := CheckData(ctx, path, dataOffset); err != nil {
			return err
		}
	}
	data, err := d.addData(ctx, dataOffset)
	if err != nil {
		return err
	}
	if err := d.growRoot(ctx); err != nil {
		return err
	}
	if !keepData {
		return formatData(ctx, data.Node)
	}
	if err := checkExt4(ctx, data.Node); err != nil {
		return fmt.Errorf("the data partition needs a repair by hand, from a rescue system: %w", err)
	}
	return nil
}

func isData(p Partition, offset int64) bool { return p.Start == offset && p.Name == DataLabel }

func (d *device) addData(ctx context.Context, offset int64) (Partition, error) {
	if err := d.appendData(ctx, offset, d.Name()); err != nil {
		return Partition{}, err
	}
	partitions, err := d.publish(ctx)
	if err != nil {
		return Partition{}, err
	}
	i := slices.IndexFunc(partitions, func(p Partition) bool { return isData(p, offset) })
	if i < 0 || partitions[i].Start+partitions[i].Size != d.dataEnd() {
		return Partition{}, fmt.Errorf("sfdisk has not put the data partition of %s at bytes %d to %d", d.Name(), offset, d.dataEnd())
	}
	return partitions[i], nil
}

// appendData edits the table of this disk, or of a file that stands for it. table is how sfdisk is told which.
func (d *device) appendData(ctx context.Context, offset int64, table ...string) error {
	partitions, err := Partitions(ctx, table[0], table[1:]...)
	if err != nil {
		return err
	}
	present := false
	for _, p := range partitions {
		switch {
		case isData(p, offset):
			present = true
		case p.Name == DataLabel:
			return errors.New("the image is a copy of a host that Muster has installed; add the image that it was installed from")
		case p.Start+p.Size > offset:
			return fmt.Errorf("the image's partition %s ends at byte %d, inside the data partition, which begins at %d; use a smaller image", p.Number(), p.Start+p.Size, offset)
		}
	}
	if present {
		return nil
	}
	if err := editTable(ctx, "", slices.Concat([]string{"--relocate", "gpt-bak-std"}, table)...); err != nil {
		return err
	}
	if err := editTable(ctx, "", slices.Concat([]string{"--disk-id"}, table, []string{uuid.NewString()})...); err != nil {
		return err
	}
	entry := fmt.Sprintf("start=%d, size=%d, type=%s, name=%s\n", offset/d.sector, (d.dataEnd()-offset)/d.sector, linuxType, DataLabel)
	return editTable(ctx, entry, slices.Concat([]string{"--append"}, table)...)
}
