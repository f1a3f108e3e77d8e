package checks

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/podnet"
)

// Run returns the outcome of every check, passed or not, always in the same order.
func Run(ctx context.Context, options Options) []api.HostCheck {
	h := thisHost(options)
	processes := h.processes()
	modules := h.checkModules()
	return []api.HostCheck{
		h.checkSwap(),
		h.checkCgroups(),
		modules,
		h.checkPorts(processes),
		h.checkKubelet(processes),
		h.checkContainerd(processes),
		h.checkRuntime(),
		h.checkNetfilter(modules),
		checkForwarding(),
		h.checkFirewall(processes, h.droppingInputChains(ctx)),
		checkClock(clockIsSynchronised()),
		h.checkDisk(statDisk),
		h.checkStatic(),
	}
}

func thisHost(options Options) host {
	if options.DataDir != "" {
		if absolute, err := filepath.Abs(options.DataDir); err == nil {
			options.DataDir = absolute
		}
	}
	searchPath := append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/sbin", "/usr/sbin", "/sbin")
	return host{Options: options, root: "/", searchPath: searchPath}
}

// checkNetfilter has the kernel try the pod network's rules, unless a simpler finding already explains why it would refuse.
func (h host) checkNetfilter(modules api.HostCheck) api.HostCheck {
	tools := h.checkNetfilterTools()
	if tools.Severity != api.CheckPassed || modules.Severity == api.CheckFailed || os.Geteuid() != 0 {
		return tools
	}
	if lacks := podnet.Unsupported(); lacks != "" {
		return failed(tools.Name, lacks, "Install the distribution's full kernel and its modules, and restart the host.")
	}
	return tools
}

func clockIsSynchronised() bool {
	// With no mode set, the call only reads.
	state, err := unix.Adjtimex(&unix.Timex{})
	return err == nil && state != unix.TIME_ERROR
}

func statDisk(path string) (disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return disk{}, err
	}
	return disk{
		free:     stat.Bavail * uint64(stat.Bsize),
		readOnly: stat.Flags&unix.ST_RDONLY != 0, noExec: stat.Flags&unix.ST_NOEXEC != 0,
	}, nil
}
