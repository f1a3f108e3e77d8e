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
}

func (h host) checkDisk(stat func(path string) (disk, error)) api.HostCheck {
	const name = "disk"
	dir := cmp.Or(h.DataDir, "/var/lib")
	nearest := dir
	for !h.exists(nearest) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	const makeRoom = "Free some space there, or mount a larger disk."
	d, err := stat(filepath.Join(h.root, nearest))
	switch {
	case err != nil:
		return warning(name, fmt.Sprintf("cannot measure %s: %v", dir, err), "Check that the directory is mounted and readable.")
	case d.readOnly:
		return failed(name, dir+" is read-only", "Mount it for writing, or give the agent another --data-dir.")
	case d.noExec:
		return failed(name, dir+" is mounted noexec, and Kubernetes' programs run from it", "Mount it with exec, or give the agent another --data-dir.")
	case d.free < leastSpace:
		return failed(name, fmt.Sprintf("less than %d GiB free for %s", leastSpace/gibibyte, dir), makeRoom)
	case d.free < ampleSpace:
		return warning(name, fmt.Sprintf("less than %d GiB free for %s", ampleSpace/gibibyte, dir), makeRoom)
	}
	return passed(name, fmt.Sprintf("at least %d GiB free for %s", ampleSpace/gibibyte, dir))
}
