package pause

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

func TestProgramReapsWaitsAndExitsCleanly(t *testing.T) {
	for architecture, emulator := range map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"} {
		t.Run(architecture, func(t *testing.T) {
			program, err := Program(architecture)
			if err != nil {
				t.Fatal(err)
			}
			path := filepath.Join(t.TempDir(), "pause")
			if err := os.WriteFile(path, program, 0o755); err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), path)
			if architecture != runtime.GOARCH {
				testenv.Need(t, emulator)
				cmd = exec.CommandContext(t.Context(), emulator, path)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			await := func(file, want string) {
				t.Helper()
				for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
					content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, file))
					if regexp.MustCompile("(?m)^" + want).Match(content) {
						return
					}
					if time.Now().After(deadline) {
						t.Fatalf("wanted %q in %s", want, content)
					}
				}
			}
			// SIGCHLD is the lowest bit of that digit. Other signals may be ignored by inheritance, as under make.
			await("status", "SigIgn:\t.{11}[13579bdf].{4}$")
			waiting := fmt.Sprintf("%d ", syscall.SYS_RT_SIGTIMEDWAIT)
			await("syscall", waiting)
			// Being stopped and continued interrupts the wait, which must not end the pod.
			_ = cmd.Process.Signal(syscall.SIGSTOP)
			await("status", "State:\tT")
			_ = cmd.Process.Signal(syscall.SIGCONT)
			await("status", "State:\tS")
			await("syscall", waiting)
			_ = cmd.Process.Signal(syscall.SIGTERM)
			if err := cmd.Wait(); err != nil {
				t.Errorf("after SIGTERM: %v", err)
			}
		})
	}
}
