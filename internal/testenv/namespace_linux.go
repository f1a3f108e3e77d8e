package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netns"
)

// Namespace is a network namespace that lives as long as its test.
type Namespace struct {
	t      testing.TB
	name   string
	handle netns.NsHandle
}

// NewNamespace has loopback up, and uses IPv6 addresses at once. The name is for messages.
func NewNamespace(t testing.TB, name string) *Namespace {
	n := &Namespace{t: t, name: name}
	if err := onOwnThread(func() (err error) { n.handle, err = netns.New(); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.handle.Close() })
	n.Sh("ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
	return n
}

// onOwnThread runs f on a thread that ends with it, so f may change its namespace.
func onOwnThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

// Path names the namespace to other programs.
func (n *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(n.handle)) }

// Inside runs f in the namespace. Goroutines that f starts are outside it.
func (n *Namespace) Inside(f func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(n.handle); err != nil {
			return err
		}
		return f()
	})
}

// Must is Inside, and fails the test on an error.
func (n *Namespace) Must(f func() error) {
	n.t.Helper()
	if err := n.Inside(f); err != nil {
		n.t.Fatalf("on %s: %v", n.name, err)
	}
}

// Sh runs a formatted shell script that must succeed, and returns its standard output.
func (n *Namespace) Sh(format string, args ...any) string {
	n.t.Helper()
	var complaint strings.Builder
	var out []byte
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(format, args...))
	cmd.Stderr = &complaint
	if err := n.Inside(func() (err error) { out, err = cmd.Output(); return err }); err != nil {
		n.t.Fatalf("on %s, %s: %v\n%s%s", n.name, cmd, err, out, &complaint)
	}
	return string(out)
}
