package checks

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/muster/muster/api"
)

const (
	gibibyte = 1 << 30
	// leastSpace is where Muster's kubelet starts to evict pods.
	leastSpace = 1 * gibibyte
	ampleSpace = 10 * gibibyte
)

type disk struct {
	free             uint64
	readOnly, noExec bool
	// unfit names a kind of file system that cannot hold the upper layers of containers.
	unfit string
}

// fixedDirs are written to whatever the agent's directory is.
var fixedDirs = []string{kubeletDir, "/var/log/pods", "/etc/cni/net.d"}

// nearest returns the real path of a directory or, until that is made, of the one that will hold it.
func (h host) nearest(dir string) string {
	for !h.exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return filepath.Join(h.root, dir)
}

func (h host) checkDisk(stat func(path string) (disk, error)) api.HostCheck {
	const name = "disk"
	dir := cmp.Or(h.DataDir, "/var/lib")
	for _, fixed := range fixedDirs {
		if d, err := stat(h.nearest(fixed)); err == nil && d.readOnly {
			return failed(name, fixed+" is read-only, and a node writes there", "Mount it for writing.")
		}
	}
	const makeRoom = "Free some space there, or mount a larger disk."
	d, err := stat(h.nearest(dir))
	switch {
	case err != nil:
		return unknown(name, fmt.Errorf("measuring %s: %w", dir, err))
	case d.readOnly:
		return failed(name, dir+" is read-only", "Mount it for writing, or give the agent another --data-dir.")
	case d.noExec:
		return failed(name, dir+" is mounted noexec, and Kubernetes' programs run from it", "Mount it with exec, or give the agent another --data-dir.")
	case d.unfit != "":
		return failed(name, fmt.Sprintf("%s is on %s, where containerd cannot keep containers", dir, d.unfit), "Mount a local disk there, or give the agent another --data-dir.")
	case d.free < leastSpace:
		return failed(name, fmt.Sprintf("less than %d GiB free for %s", leastSpace/gibibyte, dir), makeRoom)
	case d.free < ampleSpace:
		return warning(name, fmt.Sprintf("less than %d GiB free for %s", ampleSpace/gibibyte, dir), makeRoom)
	}
	return passed(name, fmt.Sprintf("at least %d GiB free for %s", ampleSpace/gibibyte, dir))
}
