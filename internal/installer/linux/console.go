//go:build linux

package linux

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// consoles writes to each of the kernel's consoles. One that is slow or stopped loses output, and holds up nothing.
type consoles []chan []byte

func openConsoles(fallback io.Writer) (all consoles) {
	var terminals []io.Writer
	active, _ := os.ReadFile("/sys/class/tty/console/active")
	for name := range strings.FieldsSeq(string(active)) {
		// A serial port without a carrier would otherwise not open.
		if terminal, err := os.OpenFile("/dev/"+name, os.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK, 0); err == nil {
			terminals = append(terminals, terminal)
		}
	}
	if len(terminals) == 0 {
		terminals = []io.Writer{fallback}
	}
	for _, terminal := range terminals {
		queue := make(chan []byte, 256)
		all = append(all, queue)
		go func() {
			for text := range queue {
				_, _ = terminal.Write(text)
			}
		}()
	}
	return all
}

func (c consoles) Write(text []byte) (int, error) {
	for _, queue := range c {
		select {
		case queue <- bytes.Clone(text):
		default:
		}
	}
	return len(text), nil
}

// ringSize is how much of the log is kept.
const ringSize = 16 << 10

// ring keeps the last lines that were written to it.
type ring struct {
	mu   sync.Mutex
	text []byte
}

func (r *ring) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.text = append(r.text, text...); len(r.text) > ringSize {
		r.text = r.text[len(r.text)-ringSize:]
		r.text = r.text[bytes.IndexByte(r.text[:ringSize-1], '\n')+1:]
	}
	return len(text), nil
}

func (r *ring) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.text)
}
