package netboot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/api"
)

// program is held open, so that it stays the same while an upgrade replaces its path.
type program struct {
	file         *os.File
	size         int64
	architecture string
	digest       func() (string, error)
}

func openProgram(path string) (*program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the installer's program: %w", err)
	}
	p := &program{file: file}
	header, err := elf.NewFile(file)
	if err == nil {
		p.size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s cannot be the installer, since it is no program for Linux: %w; use --boot-listen on a manager that runs on Linux", path, err)
	}
	p.architecture = header.Machine.String()
	for _, a := range architectures {
		if a.elf == header.Machine {
			p.architecture = a.name
		}
	}
	p.digest = sync.OnceValues(func() (string, error) {
		hash := sha256.New()
		_, err := io.Copy(hash, io.NewSectionReader(file, 0, p.size))
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	})
	return p, nil
}

func (p *program) compress(to io.Writer) error {
	compressor, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if err := writeArchive(compressor, "init", 0o755, io.NewSectionReader(p.file, 0, p.size), p.size); err != nil {
		return err
	}
	return compressor.Close()
}

// openInitramfs has all but the machine's config.
func (s *Server) openInitramfs(ctx context.Context, m machine) (*content, error) {
	digest, err := s.program.digest()
	if err != nil {
		return nil, err
	}
	compressed, err := s.cache.open(ctx, digest+".cpio.zst", func(_ context.Context, to *os.File, _ string) error { return s.program.compress(to) })
	if err != nil {
		return nil, err
	}
	c, err := s.openFromSource(ctx, m, api.InstallerInitramfs)
	if err != nil {
		_ = compressed.Close()
		return nil, err
	}
	c.addBytes(padding(c.size))
	if err := c.addFile(compressed); err != nil {
		return nil, err
	}
	c.addBytes(padding(c.size))
	return c, nil
}

func configArchive(boot *Boot) []byte {
	var archive bytes.Buffer
	// Neither side can fail.
	_ = writeArchive(&archive, strings.TrimPrefix(boot.ConfigFile, "/"), 0o600, bytes.NewReader(boot.Config), int64(len(boot.Config)))
	return archive.Bytes()
}

// writeArchive writes a cpio, in the format newc, of one file of root's.
func writeArchive(to io.Writer, name string, permissions int, data io.Reader, size int64) error {
	const regular = 0o100000
	_, err := io.Copy(to, io.MultiReader(archiveHeader(name, regular|permissions, size), data, bytes.NewReader(padding(size)), archiveHeader("TRAILER!!!", 0, 0)))
	return err
}

func archiveHeader(name string, mode int, size int64) io.Reader {
	const inode, owner, group, links, modified, device, checksum = 0, 0, 0, 1, 0, 0, 0
	header := []byte("070701")
	for _, field := range []int64{inode, int64(mode), owner, group, links, modified, size, device, device, device, device, int64(len(name) + 1), checksum} {
		header = fmt.Appendf(header, "%08x", field)
	}
	header = append(header, name+"\x00"...)
	return bytes.NewReader(append(header, padding(int64(len(header)))...))
}

// padding reaches the next multiple of four, where Linux expects a header or an archive to begin.
func padding(size int64) []byte { return make([]byte, -size&3) }
