package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestACutCableHoldsBackDataAndTheClose(t *testing.T) {
	for want, mend := range map[string]func(*Cable){"last words": func(c *Cable) { c.SetUp(true) }, "": (*Cable).Reset} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		cable := NewCable()
		near, err := Path{cable}.Dial(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		far, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer far.Close()

		cable.SetUp(false)
		_, _ = io.WriteString(near, "last words")
		_ = near.Close()
		_ = far.SetDeadline(time.Now().Add(100 * time.Millisecond))
		if heard, err := io.ReadAll(far); len(heard) > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("through a cut cable came %q, %v", heard, err)
		}
		mend(cable)
		_ = far.SetDeadline(time.Now().Add(time.Minute))
		if heard, err := io.ReadAll(far); string(heard) != want || err != nil {
			t.Errorf("afterwards came %q, %v; want %q and the close", heard, err, want)
		}
	}
}

func TestAReadTimesOutThoughDataWaitsBehindACut(t *testing.T) {
	near, far := net.Pipe()
	cable := NewCable()
	c := &conn{Conn: near, path: Path{cable}, closed: make(chan struct{})}
	defer c.Close()
	cable.SetUp(false)
	go func() { _, _ = far.Write([]byte("late")) }()
	buffer := make([]byte, 4)
	_ = c.SetDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := c.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	cable.SetUp(true)
	_ = c.SetDeadline(time.Time{})
	if _, err := c.Read(buffer); err != nil || string(buffer) != "late" {
		t.Errorf("got %q, %v", buffer, err)
	}
}
