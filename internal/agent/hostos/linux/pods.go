//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
)

// KillPods ends every container and shim, and removes the pods' cgroups. It needs no containerd, which may be what is broken.
func (h *Host) KillPods(ctx context.Context) error {
	var left []procfs.Proc
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		left = slices.DeleteFunc(supervisor.Processes(), func(p procfs.Proc) bool { return !belongsToPod(p) })
		for _, process := range left {
			_ = syscall.Kill(process.PID, syscall.SIGKILL)
		}
		return len(left) == 0, nil
	}) != nil {
		name, _ := left[0].Comm()
		return fmt.Errorf("process %d (%s) of a pod does not end; reboot the host", left[0].PID, name)
	}
	if hasSystemd() {
		_ = exec.CommandContext(ctx, "systemctl", "stop", "kubepods.slice").Run()
	}
	// The kernel counts a cgroup as busy until its processes have been reaped. One that stays so is removed by the next kubelet.
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) { return removePodCgroups(), nil })
	return nil
}

// Quiesce implements hostos.OS. The pods that a drain has left get the signal and the time that Kubernetes gives by default.
func (h *Host) Quiesce(ctx context.Context) error {
	containers := func() []procfs.Proc {
		return slices.DeleteFunc(supervisor.Processes(), func(p procfs.Proc) bool {
			args, _ := p.CmdLine()
			return isShim(args) || !belongsToPod(p)
		})
	}
	for _, process := range containers() {
		_ = syscall.Kill(process.PID, syscall.SIGTERM)
	}
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) { return len(containers()) == 0, nil })
	if err := ctx.Err(); err != nil {
		return err
	}
	defer syscall.Sync()
	return h.KillPods(ctx)
}

func belongsToPod(process procfs.Proc) bool {
	if stat, err := process.Stat(); err != nil || (stat.State == "Z" && stat.NumThreads <= 1) {
		return false
	}
	if args, _ := process.CmdLine(); isShim(args) {
		return supervisor.SharesNamespace(process, "pid")
	}
	cgroups, _ := process.Cgroups()
	return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return strings.HasPrefix(c.Path, "/kubepods") })
}

// isShim knows a shim of Muster's containerd by its flags. Its name is no guide: it runs itself again under that of its file, which may be a digest.
func isShim(args []string) bool {
	address := slices.Index(args, kubeconf.ContainerdSocket)
	return address > 0 && args[address-1] == "-address" && slices.Contains(args, "-namespace") && slices.Contains(args, "-id")
}

// removePodCgroups reports whether none was busy.
func removePodCgroups() bool {
	unified, _ := filepath.Glob("/sys/fs/cgroup/kubepods*")
	perController, _ := filepath.Glob("/sys/fs/cgroup/*/kubepods*")
	var dirs []string
	for _, root := range append(unified, perController...) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	busy := false
	for _, dir := range slices.Backward(dirs) {
		busy = errors.Is(syscall.Rmdir(dir), syscall.EBUSY) || busy
	}
	return !busy
}
