// Package lab runs a whole site on one Linux machine: managers, and hosts with BMCs. The hosts are namespaces or
// virtual machines, and run the real agent and real Kubernetes, or else are simulated.
//
// A lab's directory records all that the lab has made, before it is made, so Down works after any crash.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/lab/cgroup"
	"github.com/muster/muster/internal/lab/process"
)

const (
	format = 1

	// These three are all that a lab puts in its directory.
	recordName     = "lab.json"
	kubeconfigName = "admin.kubeconfig"
	dataName       = "data"

	daemonName = "daemon"
)

// ErrNoLab is the kind of error for a directory that holds no lab.
var ErrNoLab = errors.New("there is no lab")

// Lab is the record of one lab.
type Lab struct {
	Format int `json:"format"`
	Options
	Dir string `json:"-"`
	// MadeDir is true if the directory did not exist before.
	MadeDir bool `json:"madeDir,omitempty"`
	// Cgroup has a child for each real machine.
	Cgroup cgroup.Group `json:"cgroup,omitempty"`
	// Server is the first manager's address and port.
	Server string `json:"server"`
	// StoreProgram is the path of etcd or Consul.
	StoreProgram string `json:"storeProgram,omitempty"`
}

// Open reads the record in a lab's directory.
func Open(dir string) (*Lab, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	lab := &Lab{Dir: dir}
	path := filepath.Join(dir, recordName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s. Give the --dir that `muster lab up` was given", ErrNoLab, dir)
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, lab); err != nil || lab.Format < 1 {
		return nil, fmt.Errorf("%s is not the record of a lab, so nothing in %s is touched. Give another --dir", path, dir)
	}
	if lab.Format > format {
		return nil, fmt.Errorf("the lab in %s has format %d, and this Muster knows only %d. Use the Muster that made it, %s", dir, lab.Format, format, lab.binary())
	}
	if !lab.Simulate && os.Geteuid() != 0 {
		return nil, fmt.Errorf("the lab in %s has real hosts, which take root. Use sudo", dir)
	}
	return lab, checkOwner(dir)
}

// Kubeconfig returns the path of the administrator's kubeconfig for the manager.
func (l *Lab) Kubeconfig() string { return filepath.Join(l.Dir, kubeconfigName) }

func (l *Lab) data(path ...string) string {
	return filepath.Join(append([]string{l.Dir, dataName}, path...)...)
}

// binary is the lab's own copy of Muster, which a rebuild does not change under it.
func (l *Lab) binary() string { return l.data("muster") }

func (l *Lab) child(name string, namespaces uintptr, args ...string) process.Child {
	return process.Child{Command: append([]string{l.binary()}, args...), Namespaces: namespaces, Record: l.data("run", name), Log: l.data("logs", name+".log")}
}

func (l *Lab) find(name string) (process.Process, bool) { return process.Find(l.data("run", name)) }

func (l *Lab) save() error {
	content, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return durable.Write(filepath.Join(l.Dir, recordName), content, 0o644)
}

func (l *Lab) hostName(number int) string {
	if number > l.enrolled() {
		return fmt.Sprint("b", number-l.enrolled())
	}
	if number > l.Hosts {
		return fmt.Sprint("v", number-l.Hosts)
	}
	return fmt.Sprint("h", number)
}

// hostRanges names the hosts up to a number in a few words.
func (l *Lab) hostRanges(upTo int) string {
	var ranges []string
	for _, ends := range [][2]int{{1, l.Hosts}, {l.Hosts + 1, l.enrolled()}, {l.enrolled() + 1, upTo}} {
		if first, last := ends[0], ends[1]; first == last {
			ranges = append(ranges, l.hostName(first))
		} else if first < last {
			ranges = append(ranges, l.hostName(first)+" to "+l.hostName(last))
		}
	}
	return strings.Join(ranges, " and ")
}

func (l *Lab) machines() []string {
	return slices.Concat(l.servers(), numbered("h", l.Hosts), numbered("v", l.VMs), numbered("b", l.Bare))
}

// number returns a host's number, or 0 for a server.
func (l *Lab) number(name string) (int, error) {
	number, _ := strconv.Atoi(strings.TrimLeft(name, "hvb"))
	if strings.HasPrefix(name, "v") {
		number += l.Hosts
	} else if strings.HasPrefix(name, "b") {
		number += l.enrolled()
	}
	if number >= 1 && number <= l.AllHosts() && name == l.hostName(number) {
		return number, nil
	}
	if slices.Contains(l.servers(), name) {
		return 0, nil
	}
	return 0, fmt.Errorf("the lab has no machine %q; it has %s and %s", name, strings.Join(l.servers(), ", "), l.hostRanges(l.AllHosts()))
}

// lock waits for an exclusive lock on an existing file or directory.
func lock(path string) (unlock func(), err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}
