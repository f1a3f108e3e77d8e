//go:build linux

// Package disks inspects, erases, writes, partitions and mounts a whole disk. Each function takes the path of a block device,
// and all but Fit and Mount also take that of a file.
package disks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/command"
)

const (
	mebibyte = 1 << 20
	// chunkSize is the length of one large read or write.
	chunkSize = 4 * mebibyte
	// endSize is how much of each end of a disk may have labels.
	endSize = 4 * mebibyte
	// blockSize is a multiple of every sector size, and is how buffers for direct I/O are aligned.
	blockSize = 4096
)

// device is an open disk. On a block device, its reads and writes go past the kernel's cache.
type device struct {
	*os.File
	size, sector int64
	isBlock      bool
}

// open with os.O_RDWR fails for a disk that is mounted, and keeps it from being mounted.
func open(path string, mode int) (*device, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	d := &device{sector: 512, isBlock: info.Mode().Type() == fs.ModeDevice}
	switch {
	case d.isBlock && mode == os.O_RDWR:
		mode |= unix.O_DIRECT | unix.O_EXCL
	case d.isBlock:
		mode |= unix.O_DIRECT
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a disk", path)
	}
	if d.File, err = os.OpenFile(path, mode, 0); err != nil {
		return nil, err
	}
	if d.size, err = d.Seek(0, io.SeekEnd); err == nil && d.isBlock {
		var sector uint32
		sector, err = unix.IoctlGetUint32(int(d.Fd()), unix.BLKSSZGET)
		d.sector = int64(sector)
	}
	if err == nil && d.size < blockSize {
		err = fmt.Errorf("%s has a size of %d bytes; check that the disk works", path, d.size)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// extent is a run of a disk's bytes.
type extent struct{ offset, length int64 }

func (d *device) ends() []extent {
	length := min(endSize, d.size)
	return []extent{{0, length}, {d.size - length, length}}
}

func (d *device) read(e extent) ([]byte, error) {
	content := aligned(e.length)
	_, err := d.ReadAt(content, e.offset)
	return content, err
}

// writeZeroes writes every byte.
func (d *device) writeZeroes(e extent) error {
	_, err := d.WriteAt(aligned(e.length), e.offset)
	return err
}

// deallocate has the disk give up an extent and read it as zeroes. Unlike a plain discard, which is only a hint,
// the kernel refuses this on a disk that does not promise so.
func (d *device) deallocate(e extent) error {
	return unix.Fallocate(int(d.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.offset, e.length)
}

// aligned returns zeroes that direct I/O accepts.
func aligned(length int64) []byte {
	buffer := make([]byte, length+blockSize)
	skip := int64(-uintptr(unsafe.Pointer(&buffer[0])) % blockSize)
	return buffer[skip : skip+length]
}

func isAll(content []byte, value byte) bool {
	return len(content) == 0 || content[0] == value && bytes.Equal(content[1:], content[:len(content)-1])
}

// run has a program answer in English, since some answers are parsed.
func run(ctx context.Context, input, program string, args ...string) ([]byte, error) {
	printed, err := command.Options{Input: strings.NewReader(input), Env: []string{"LC_ALL=C"}}.Output(ctx, program, args...)
	return []byte(printed), err
}

// exitedWith reports whether an error is that of a program that ended with a status.
func exitedWith(err error, status int) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == status
}
