package osimage

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/muster/muster/internal/durable/blob"
)

const (
	// mostLayers is enough for a compressed qcow2 in a compressed archive.
	mostLayers = 4
	// leastDisk is more than the checksums and notes that an archive has beside its disk.
	leastDisk = 1 << 20
)

// unwrapper takes off a disk's compression, archive and qcow2. It goes by content, since files' names often lie.
type unwrapper struct {
	ctx context.Context
	// dir is for a qcow2 that came in a stream.
	dir string
	use func(raw *bufio.Reader) error
}

func unwrap(ctx context.Context, file *os.File, dir string, use func(raw *bufio.Reader) error) error {
	return unwrapper{ctx: ctx, dir: dir, use: use}.open(file, 0)
}

func (u unwrapper) open(content io.Reader, layer int) error {
	if layer > mostLayers {
		return errors.New("it is packed too many times over; unpack the disk first")
	}
	stream := bufio.NewReaderSize(u.guard(content), bufferSize)
	head, err := peek(stream)
	if err != nil {
		return err
	}
	var inner io.Reader
	switch {
	case hasAt(head, 0, "\x1f\x8b\x08"):
		inner, err = gzip.NewReader(stream)
	case hasAt(head, 0, "\xfd7zXZ\x00"):
		inner, err = xz.NewReader(stream)
	case hasAt(head, 0, "BZh"):
		inner = bzip2.NewReader(stream)
	// pzstd begins with a frame that is to be skipped.
	case hasAt(head, 0, "\x28\xb5\x2f\xfd"), hasAt(head, 0, "\x50\x2a\x4d\x18"):
		decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer decoder.Close()
		return u.open(decoder, layer+1)
	case hasAt(head, 257, "ustar"):
		return u.openArchive(stream, layer+1)
	case hasAt(head, 0, "QFI\xfb"):
		if file, isFile := content.(*os.File); isFile {
			return u.openQcow2(file)
		}
		return u.spoolQcow2(stream)
	default:
		return u.use(stream)
	}
	if err != nil {
		return unreadable(err)
	}
	return u.open(inner, layer+1)
}

func (u unwrapper) openArchive(stream io.Reader, layer int) error {
	for archive, disk := tar.NewReader(stream), ""; ; {
		switch member, err := archive.Next(); {
		case isEnd(err) && disk == "":
			return errors.New("the archive has no disk in it" + wantCloudImage)
		case isEnd(err):
			// The compression's checksum comes after the archive's end.
			_, err := io.Copy(io.Discard, stream)
			return err
		case err != nil:
			return unreadable(err)
		case member.Size < leastDisk:
		case disk != "":
			return fmt.Errorf("the archive has both %q and %q; unpack the disk with `tar`", disk, member.Name)
		default:
			disk = member.Name
			if err := u.open(archive, layer); err != nil {
				return fmt.Errorf("%q in it: %w", disk, err)
			}
		}
	}
}

// guard ends a reader with the context, and tells its errors from those of writing.
func (u unwrapper) guard(content io.Reader) io.Reader {
	return blob.ReaderFunc(func(p []byte) (n int, err error) {
		if err := u.ctx.Err(); err != nil {
			return 0, err
		}
		if n, err = content.Read(p); err != nil && !isEnd(err) && u.ctx.Err() == nil {
			err = unreadable(err)
		}
		return n, err
	})
}

// isEnd is false for an error that wraps io.EOF, which is how a qcow2 that is cut short fails.
func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // See above.

var errUnreadable = errors.New("it is damaged or cut short")

func unreadable(err error) error {
	if errors.Is(err, errUnreadable) {
		return err
	}
	return fmt.Errorf("%w (%w); fetch the file again", errUnreadable, err)
}

// peek returns the start of a stream, or all of a short one.
func peek(stream *bufio.Reader) ([]byte, error) {
	head, err := stream.Peek(bufferSize)
	if isEnd(err) {
		err = nil
	}
	return head, err
}
