package osimage

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/lima-vm/go-qcow2reader/image/qcow2"
	qcow2log "github.com/lima-vm/go-qcow2reader/log"

	"github.com/muster/muster/api"
)

// QEMU's own limits, which the library does not check before it allocates.
const (
	mostClusterBits = 21
	mostL1Entries   = 4 << 20
	mostSnapshots   = 1 << 16
)

func (u unwrapper) spoolQcow2(stream io.Reader) error {
	file, err := os.CreateTemp(u.dir, "qcow2-")
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, io.LimitReader(stream, api.MaxImageDisk)); err != nil {
		return err
	}
	return u.openQcow2(file)
}

func (u unwrapper) openQcow2(file *os.File) error {
	setUpQcow2()
	var header qcow2.HeaderFieldsV2
	switch err := binary.Read(io.NewSectionReader(file, 0, bufferSize), binary.BigEndian, &header); {
	case err != nil:
		return unreadable(err)
	// The library would open that file, whichever the image names.
	case header.BackingFileOffset != 0:
		return errors.New("it is a qcow2 that has only the changes to a backing file" + wantConverted)
	// The library takes offsets as signed, and panics on a negative one.
	case header.ClusterBits > mostClusterBits, header.L1Size > mostL1Entries, header.NbSnapshots > mostSnapshots,
		max(header.L1TableOffset, header.RefcountTableOffset, header.SnapshotsOffset) > uint64(api.MaxImageDisk):
		return unreadable(errors.New("the qcow2's header is out of bounds"))
	case header.Size > uint64(api.MaxImageDisk):
		return errTooLarge
	}
	image, err := qcow2.Open(file, nil)
	if err != nil {
		return unreadable(err)
	}
	if err := image.Readable(); err != nil {
		return fmt.Errorf("this qcow2 cannot be read (%w)"+wantConverted, err)
	}
	if v3 := image.HeaderFieldsV3; v3 != nil && v3.IncompatibleFeatures&(1<<qcow2.IncompatibleFeaturesCorruptBit) != 0 {
		return errors.New("QEMU has marked this qcow2 as corrupt; repair it with `qemu-img check -r all FILE`")
	}
	return u.use(bufio.NewReaderSize(u.guard(io.NewSectionReader(image, 0, image.Size())), bufferSize))
}

var setUpQcow2 = sync.OnceFunc(func() {
	qcow2log.SetWarnFunc(nil)
	qcow2.SetDecompressor(qcow2.CompressionTypeZlib, func(r io.Reader) (io.ReadCloser, error) { return cluster{flate.NewReader(r)}, nil })
	qcow2.SetDecompressor(qcow2.CompressionTypeZstd, func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<mostClusterBits))
		if err != nil {
			return nil, err
		}
		return cluster{decoder.IOReadCloser()}, nil
	})
})

// cluster fills each buffer. The library reads once, starts over if that was short, and takes io.EOF with the last bytes for a failure.
type cluster struct{ io.ReadCloser }

func (c cluster) Read(p []byte) (int, error) { return io.ReadFull(c.ReadCloser, p) }
