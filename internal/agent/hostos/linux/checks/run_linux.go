package checks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/podnet"
)

// Run returns the outcome of every check, passed or not, always in the same order.
func Run(ctx context.Context, options Options) []api.HostCheck {
	h := thisHost(options)
	modules := h.try(host.checkModules)
	forwarding, firewall := h.checkFirewall(ctx)
	return []api.HostCheck{
		h.checkSwap(),
		h.try(host.checkCgroups),
		h.try(host.checkKernel),
		modules,
		h.try(host.checkPorts),
		h.try(func(h host) api.HostCheck { return h.checkKubelet(h.processes()) }),
		h.checkContainerd(h.processes()),
		h.checkRuntime(),
		h.try(host.checkMount),
		h.checkNetfilter(ctx, modules),
		forwarding,
		firewall,
		checkClock(clockIsSynchronised()),
		h.try(func(h host) api.HostCheck { return h.checkDisk(statDisk) }),
		h.checkShutdown(),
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
func (h host) checkNetfilter(ctx context.Context, modules api.HostCheck) api.HostCheck {
	tools := h.try(host.checkNetfilterTools)
	if tools.Severity.Blocks() || modules.Severity == api.CheckFailed {
		return tools
	}
	installed, err := podnet.NftVersion(ctx)
	if err != nil {
		return unknown(tools.Name, err)
	}
	if isOlder(installed, leastNft) {
		return failed(tools.Name, fmt.Sprintf("nft is version %s, and kube-proxy needs %s", installed, leastNft), upgradeSystem)
	}
	switch lacks, err := podnet.Unsupported(ctx); {
	case os.Geteuid() != 0:
		return unknown(tools.Name, errors.New("only root can try the kernel's rules"))
	case err != nil:
		return unknown(tools.Name, err)
	case lacks != "":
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
		unfit: map[int64]string{unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.NFS_SUPER_MAGIC: "NFS"}[stat.Type],
	}, nil
}
