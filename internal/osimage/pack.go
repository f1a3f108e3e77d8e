package osimage

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
)

const (
	packedFile = "disk.raw.zst"
	// window is all that an installer must remember of the disk while it unpacks it.
	window     = 2 << 20
	bufferSize = 1 << 20
)

// packed is a disk in the form that an Image has.
type packed struct {
	api.ImageDisk
	// Architecture is empty if the disk does not say.
	Architecture string `json:"architecture,omitempty"`
	path         string
}

// pack leaves packedFile in a directory. A download, and a qcow2 that was compressed, are put there too.
func (s Source) pack(ctx context.Context, dir string, progress io.Writer) (disk packed, err error) {
	file, err := s.fetch(ctx, dir, progress)
	if err != nil {
		return disk, err
	}
	defer file.Close()
	fmt.Fprintln(progress, "Compressing the disk")
	err = unwrap(ctx, file, dir, func(raw *bufio.Reader) (err error) {
		disk, err = compress(raw, filepath.Join(dir, packedFile))
		return err
	})
	if err != nil {
		return disk, fmt.Errorf("%s: %w", s.shown(), err)
	}
	return disk, nil
}

var errTooLarge = fmt.Errorf("a disk may have at most %d GiB, and %d GiB once compressed; shrink it, since each host grows it again", api.MaxImageDisk>>30, blob.MaxPutBytes>>30)

func compress(raw *bufio.Reader, path string) (packed, error) {
	head, err := peek(raw)
	if err != nil {
		return packed{}, err
	}
	table, err := readTable(head)
	if err != nil {
		return packed{}, err
	}
	disk := packed{ImageDisk: api.ImageDisk{SectorSize: table.sectorSize}, Architecture: table.architecture, path: path}
	sum := sha256.New()
	err = durable.WriteFrom(path, 0o644, func(w io.Writer) error {
		// The digest makes zstd's own checksum needless. The same disk must give the same bytes, so nothing here depends on the machine.
		encoder, err := zstd.NewWriter(io.MultiWriter(w, sum), zstd.WithWindowSize(window), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(2))
		if err != nil {
			return err
		}
		disk.RawSize, err = io.Copy(encoder, io.LimitReader(raw, api.MaxImageDisk+1))
		if err = errors.Join(err, encoder.Close()); err != nil {
			return err
		}
		return table.fits(disk.RawSize)
	})
	if err != nil {
		return disk, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return disk, err
	}
	if disk.Digest, disk.Size = fmt.Sprintf("sha256:%x", sum.Sum(nil)), info.Size(); disk.Size > blob.MaxPutBytes {
		return disk, errTooLarge
	}
	return disk, nil
}
