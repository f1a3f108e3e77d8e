//go:build linux

package disks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// means is one way to erase a disk.
type means struct {
	method api.EraseMethod
	name   string
	erase  func(ctx context.Context, progress func(int)) error
}

// leavesZeroes is false for the firmware's own means, after which a disk may read as anything.
func (m means) leavesZeroes() bool {
	return m.method == api.EraseDiscard || m.method == api.EraseOverwrite
}

// Erase erases a whole disk by the best means that samples prove to have worked, and leaves zeroes at both ends.
// It may erase the other namespaces of an NVMe drive too. progress takes a percentage, and starts again with each means.
func Erase(ctx context.Context, path string, progress func(int), log *slog.Logger) (api.EraseMethod, error) {
	d, err := open(path, os.O_RDWR)
	if err != nil {
		return "", err
	}
	defer d.Close()
	var all []means
	switch name := filepath.Base(path); {
	case strings.HasPrefix(name, "nvme"):
		var release func()
		all, release, err = nvmeMeans(ctx, path, progress, log)
		defer release()
	case strings.HasPrefix(name, "sd"):
		all, err = ataMeans(ctx, path, progress, log)
	}
	if err != nil {
		return "", err
	}
	if d.discards() {
		all = append(all, means{api.EraseDiscard, "discard", d.discard})
	}
	return d.eraseBy(ctx, append(all, means{api.EraseOverwrite, "overwrite", d.overwrite}), progress, log)
}

func (d *device) eraseBy(ctx context.Context, all []means, progress func(int), log *slog.Logger) (api.EraseMethod, error) {
	var failures []string
	for _, m := range all {
		if ctx.Err() != nil {
			return "", fmt.Errorf("erasing %s: %w", d.Name(), context.Cause(ctx))
		}
		progress(0)
		err := d.try(ctx, m, progress)
		if err == nil {
			// This fails where the kernel keeps no partitions.
			_ = d.rereadTable()
			progress(100)
			return m.method, nil
		}
		log.Warn("a means of erasing has failed", "disk", d.Name(), "means", m.name, "error", err)
		failures = append(failures, m.name+": "+err.Error())
	}
	return "", errors.Join(fmt.Errorf("%s cannot be erased (%s); replace the disk", d.Name(), strings.Join(failures, "; ")), ctx.Err())
}

func (d *device) try(ctx context.Context, m means, progress func(int)) error {
	marked, err := d.mark()
	if err != nil {
		return fmt.Errorf("writing samples: %w", err)
	}
	if err := m.erase(ctx, progress); err != nil {
		return err
	}
	if err := d.Sync(); err != nil {
		return err
	}
	if err := d.verify(marked, m.leavesZeroes()); err != nil {
		return err
	}
	return d.clearEnds()
}

// clearEnds leaves no noise that Holds would take for data.
func (d *device) clearEnds() error {
	for _, end := range d.ends() {
		if err := errors.Join(d.writeZeroes(end), d.Sync()); err != nil {
			return err
		}
		content, err := d.read(end)
		if err != nil {
			return err
		}
		if !isAll(content, 0) {
			return fmt.Errorf("the disk does not keep zeroes that are written at byte %d", end.offset)
		}
	}
	return nil
}

func (d *device) discards() bool {
	var stat unix.Stat_t
	if !d.isBlock || unix.Fstat(int(d.Fd()), &stat) != nil {
		return !d.isBlock
	}
	limit, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/queue/discard_max_bytes", unix.Major(stat.Rdev), unix.Minor(stat.Rdev)))
	return err == nil && strings.TrimSpace(string(limit)) != "0"
}

func (d *device) discard(ctx context.Context, progress func(int)) error {
	return d.sweep(ctx, 1<<30, progress, d.deallocate)
}

func (d *device) overwrite(ctx context.Context, progress func(int)) error {
	zeroes := aligned(4 * chunkSize)
	return d.sweep(ctx, int64(len(zeroes)), progress, func(e extent) error {
		_, err := d.WriteAt(zeroes[:e.length], e.offset)
		return err
	})
}

// sweep covers the whole disk. Its last step may be short.
func (d *device) sweep(ctx context.Context, step int64, progress func(int), each func(extent) error) error {
	for offset := int64(0); offset < d.size && ctx.Err() == nil; offset += step {
		progress(int(offset * 100 / d.size))
		if err := each(extent{offset, min(step, d.size-offset)}); err != nil {
			return fmt.Errorf("at byte %d: %w", offset, err)
		}
	}
	return ctx.Err()
}
