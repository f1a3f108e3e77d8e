//go:build linux

package disks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"
)

const (
	// headSize covers the primary GPT.
	headSize = mebibyte
	// tableSize is that of a GPT's entries, which the backup has before its header.
	tableSize = 16 << 10
	// buffers is how many chunks the reader may be ahead of the disk.
	buffers = 4
)

type chunk struct {
	offset  int64
	content []byte
}

// Write puts size bytes at the start of a disk, which has no partition table until raw has ended without an error.
// Behind them it touches only the backup GPT. Unless dataOffset is 0, the table has the data partition from the start:
// an image that boots after a power cut may grow its root into all that looks free.
func Write(ctx context.Context, path string, raw io.Reader, size, dataOffset int64) error {
	d, err := open(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer d.Close()
	if size <= 0 || size%d.sector != 0 {
		return fmt.Errorf("the image has %d bytes, which is no whole number of the %d-byte sectors of %s; add an image that was made for them", size, d.sector, path)
	}
	if size > d.dataEnd() {
		return fmt.Errorf("the image has %d bytes and does not fit %s, which has %d; choose another disk", size, path, d.size)
	}
	head, backup := aligned(min(headSize, size)), tableSize+d.sector
	if err := errors.Join(d.writeZeroes(extent{d.size - backup, backup}), d.writeZeroes(extent{0, int64(len(head))}), d.Sync()); err != nil {
		return err
	}
	if err := fill(raw, head); err != nil {
		return err
	}
	if err := d.stream(ctx, raw, int64(len(head)), size); err != nil {
		return err
	}
	// A reader checks its digest at its end.
	switch _, err := io.ReadFull(raw, make([]byte, 1)); {
	case err == nil:
		return fmt.Errorf("the image is longer than the %d bytes that its Image says; add it again", size)
	case err != io.EOF: // An EOF inside another error is a broken connection.
		return fmt.Errorf("reading the image: %w", err)
	}
	if dataOffset != 0 {
		if err := d.draftTable(ctx, head, dataOffset); err != nil {
			return err
		}
	}
	if err := d.Sync(); err != nil {
		return err
	}
	if _, err := d.WriteAt(head, 0); err != nil {
		return err
	}
	return d.Sync()
}

// draftTable adds the data partition to the GPT in head, by way of a sparse file of the disk's size, and writes the backup GPT.
func (d *device) draftTable(ctx context.Context, head []byte, dataOffset int64) error {
	file, err := os.CreateTemp("", "table")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.Write(head); err != nil {
		return err
	}
	if err := file.Truncate(d.size); err != nil {
		return err
	}
	draft := []string{file.Name()}
	if d.sector != 512 {
		// The installer's sfdisk has this option, which came with util-linux 2.41.
		draft = append(draft, fmt.Sprint("--sector-size=", d.sector))
	}
	if err := d.appendData(ctx, dataOffset, draft...); err != nil {
		return err
	}
	tail := aligned(d.size - d.dataEnd())
	if _, err := file.ReadAt(head, 0); err != nil {
		return err
	}
	if _, err := file.ReadAt(tail, d.dataEnd()); err != nil {
		return err
	}
	_, err = d.WriteAt(tail, d.dataEnd())
	return err
}

// fill is io.ReadFull, but keeps an error that comes with the last bytes.
func fill(raw io.Reader, buffer []byte) error {
	for len(buffer) > 0 {
		n, err := raw.Read(buffer)
		if buffer = buffer[n:]; err == io.EOF && len(buffer) > 0 {
			return errors.New("the image is shorter than its Image says; add it again")
		} else if err != nil && err != io.EOF {
			return fmt.Errorf("reading the image: %w", err)
		}
	}
	return nil
}

// stream reads the next chunks while it writes one.
func (d *device) stream(ctx context.Context, raw io.Reader, offset, end int64) error {
	empty, full := make(chan []byte, buffers), make(chan chunk, buffers)
	for range buffers {
		empty <- aligned(chunkSize)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(full)
		for ; offset < end && ctx.Err() == nil; offset += chunkSize {
			select {
			case <-ctx.Done():
			case buffer := <-empty:
				buffer = buffer[:min(chunkSize, end-offset)]
				if err := fill(raw, buffer); err != nil {
					return err
				}
				full <- chunk{offset, buffer}
			}
		}
		return ctx.Err()
	})
	group.Go(func() error {
		for c := range full {
			// Most of an image is free space.
			if !isAll(c.content, 0) || d.deallocate(extent{c.offset, int64(len(c.content))}) != nil {
				if _, err := d.WriteAt(c.content, c.offset); err != nil {
					return err
				}
			}
			empty <- c.content
		}
		return nil
	})
	return group.Wait()
}
