//go:build linux

package linux

import (
	"context"
	"fmt"
	"io/fs"
	"os"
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
	removeShimSockets()
	if hasSystemd() {
		_ = exec.CommandContext(ctx, "systemctl", "stop", "kubepods.slice").Run()
	}
	removePodCgroups()
	return nil
}

func belongsToPod(process procfs.Proc) bool {
	if stat, err := process.Stat(); err != nil || (stat.State == "Z" && stat.NumThreads <= 1) {
		return false
	}
	args, _ := process.CmdLine()
	if len(args) > 0 && strings.HasPrefix(filepath.Base(args[0]), "containerd-shim") {
		return slices.Contains(args, kubeconf.ContainerdSocket) && supervisor.SharesNamespace(process, "pid")
	}
	cgroups, _ := process.Cgroups()
	return slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return strings.HasPrefix(c.Path, "/kubepods") })
}

// removeShimSockets removes ours from the one directory that every containerd on a host shares.
func removeShimSockets() {
	addresses, _ := filepath.Glob(kubeconf.ContainerdState + "/io.containerd.runtime.v2.task/*/*/address")
	for _, file := range addresses {
		if socket := strings.TrimPrefix(readLine(file), "unix://"); filepath.Dir(socket) == "/run/containerd/s" {
			_ = os.Remove(socket)
		}
	}
}

// removePodCgroups may leave an empty one that the kernel still counts as busy; the next kubelet removes that.
func removePodCgroups() {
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
	for _, dir := range slices.Backward(dirs) {
		_ = syscall.Rmdir(dir)
	}
}
