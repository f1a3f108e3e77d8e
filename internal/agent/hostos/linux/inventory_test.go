//go:build linux

package linux

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAHostMadeOfNamespacesClaimsNoHardware(t *testing.T) {
	// The thread ends with the test, and its namespace with it.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("needs root:", err)
	}
	if facts := new(Host).Facts(); len(facts.Disks)+len(facts.NICs) > 0 || facts.Vendor != "" || facts.CPU.IsZero() {
		t.Errorf("got %+v", facts)
	}
}
