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

func (d *device) addData(ctx context.Context, offset int64) (Partition, error) {
	isData := func(p Partition) bool { return p.Start == offset && p.Name == DataLabel }
	partitions, err := Partitions(ctx, d.Name())
	if err != nil {
		return Partition{}, err
	}
	for _, p := range partitions {
		if !isData(p) && p.Name == DataLabel {
			return Partition{}, errors.New("the image is a copy of a host that Muster has installed; add the image that it was installed from")
		}
		if !isData(p) && p.Start+p.Size > offset {
			return Partition{}, fmt.Errorf("the image's partition %s ends at byte %d, inside the data partition, which begins at %d; use a smaller image", p.Number(), p.Start+p.Size, offset)
		}
	}
	if !slices.ContainsFunc(partitions, isData) {
		if err := editTable(ctx, "", "--relocate", "gpt-bak-std", d.Name()); err != nil {
			return Partition{}, err
		}
		if err := editTable(ctx, "", "--disk-id", d.Name(), uuid.NewString()); err != nil {
			return Partition{}, err
		}
		entry := fmt.Sprintf("start=%d, size=%d, type=%s, name=%s\n", offset/d.sector, (d.dataEnd()-offset)/d.sector, linuxType, DataLabel)
		if err := editTable(ctx, entry, "--append", d.Name()); err != nil {
			return Partition{}, err
		}
	}
	if partitions, err = d.publish(ctx); err != nil {
		return Partition{}, err
	}
	i := slices.IndexFunc(partitions, isData)
	if i < 0 || partitions[i].Start+partitions[i].Size != d.dataEnd() {
		return Partition{}, fmt.Errorf("sfdisk has not put the data partition of %s at bytes %d to %d", d.Name(), offset, d.dataEnd())
	}
	return partitions[i], nil
}
