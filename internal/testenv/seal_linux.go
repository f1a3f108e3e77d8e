package testenv

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
)

// Seal runs the test program anew in a network namespace that has loopback and no way out. Call it first in
// TestMain. Without root it does nothing, and in a child of a sealed process neither.
func Seal() {
	if Sealed() || os.Geteuid() != 0 {
		return
	}
	// A namespace belongs to one thread, and exec is what makes that thread the whole process.
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		runtime.UnlockOSThread()
		_ = os.Setenv(unsealedVariable, err.Error())
		return
	}
	fmt.Fprintln(os.Stderr, "sealing the test process:", restart())
	os.Exit(1)
}

func restart() error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err != nil {
		return fmt.Errorf("bringing loopback up: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// A proxy is outside the namespace.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		_ = os.Unsetenv(name)
	}
	return syscall.Exec(self, os.Args, append(os.Environ(), sealedVariable+"=true"))
}
