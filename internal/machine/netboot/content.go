package netboot

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// content is a file that is made of parts of others, and copies none of them. It is for one reader at a time.
type content struct {
	parts []part
	size  int64
	files []io.Closer
}

type part struct {
	from         io.ReadSeeker
	offset, size int64
}

func contentOf(data []byte) *content {
	c := &content{}
	c.addBytes(data)
	return c
}

func (c *content) add(p part) {
	c.parts = append(c.parts, p)
	c.size += p.size
}

func (c *content) addBytes(data []byte) { c.add(part{bytes.NewReader(data), 0, int64(len(data))}) }

// addFile takes a file over. If it fails, all files are closed.
func (c *content) addFile(file io.ReadSeekCloser) error {
	c.files = append(c.files, file)
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		c.close()
		return err
	}
	c.add(part{file, 0, size})
	return nil
}

func (c *content) reader() *io.SectionReader { return io.NewSectionReader(c, 0, c.size) }

func (c *content) ReadAt(buffer []byte, offset int64) (int, error) {
	done := 0
	for _, p := range c.parts {
		if offset >= p.size {
			offset -= p.size
			continue
		}
		if _, err := p.from.Seek(p.offset+offset, io.SeekStart); err != nil {
			return done, err
		}
		n, err := io.ReadFull(p.from, buffer[done:][:min(int64(len(buffer)-done), p.size-offset)])
		if done += n; err != nil || done == len(buffer) {
			return done, err
		}
		offset = 0
	}
	return done, io.EOF
}

func (c *content) close() {
	for _, file := range c.files {
		_ = file.Close()
	}
}

func (c *content) save(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, c.reader())
	return errors.Join(err, file.Close())
}
