//go:build linux

package linux

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
)

// addOnPaths are where add-ons such as the GPU operator extend containerd. The host may have files of its own there.
var addOnPaths = sharedPaths{
	patterns: []string{kubeconf.StandardContainerdConfig, kubeconf.DropInDir + "/*", "/etc/cdi/*", "/run/cdi/*", "/usr/local/nvidia/toolkit", "/run/nvidia"},
	dirs:     []string{kubeconf.DropInDir, "/etc/containerd", "/etc/cdi", "/run/cdi", "/usr/local/nvidia", "/usr/local", "/run", "/run/nri"},
}

// sharedPaths hold files of both a host and its tenant. dirs has each pattern's directory, with inner ones first.
type sharedPaths struct{ patterns, dirs []string }

// note writes down what is there, with the place that each directory leads to, unless that has been done.
func (s sharedPaths) note(file string) error {
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	found := map[string]string{}
	for _, dir := range s.dirs {
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			found[dir] = target
		}
	}
	for _, path := range s.matches() {
		found[path] = path
	}
	note, err := json.Marshal(found)
	if err != nil {
		return err
	}
	return durable.Write(file, note, 0o600)
}

func (s sharedPaths) matches() (paths []string) {
	for _, pattern := range s.patterns {
		some, _ := filepath.Glob(pattern)
		paths = append(paths, some...)
	}
	return paths
}

// eraseNew erases what has appeared since the note. Without a note it cannot tell, and erases nothing. It follows no new link.
func (s sharedPaths) eraseNew(file string) (failure error) {
	var found map[string]string
	if note, _ := os.ReadFile(file); json.Unmarshal(note, &found) != nil {
		return nil
	}
	for _, path := range s.matches() {
		dir := filepath.Dir(path)
		switch target, _ := filepath.EvalSymlinks(dir); {
		case found[path] != "" || target != cmp.Or(found[dir], dir):
		case isLink(path):
			failure = errors.Join(failure, os.Remove(path))
		default:
			failure = errors.Join(failure, erase(path))
		}
	}
	for _, dir := range s.dirs {
		if found[dir] == "" {
			_ = os.Remove(dir)
		}
	}
	return failure
}

func (h *Host) addOnNote() string { return filepath.Join(h.Dir(), "host-files.json") }

// eraseAddOns goes before the node's directory does.
func (h *Host) eraseAddOns() error {
	removeIfDead(kubeconf.StandardContainerdSocket)
	removeIfDead("/run/nri/nri.sock")
	return addOnPaths.eraseNew(h.addOnNote())
}

// ShareRuntime implements hostos.OS.
func (h *Host) ShareRuntime(host kubeconf.Host) error {
	failure := shareSocket(kubeconf.ContainerdSocket, kubeconf.StandardContainerdSocket)
	// A host's own containerd would read the file.
	if _, err := os.Lstat(kubeconf.StandardContainerdConfig); errors.Is(err, fs.ErrNotExist) && h.hostProgram("containerd") == "" {
		failure = errors.Join(failure, cmp.Or(os.MkdirAll(kubeconf.DropInDir, 0o755), durable.Write(kubeconf.StandardContainerdConfig, host.StandardConfig(), 0o644)))
	}
	return failure
}

// shareSocket gives a socket a second name, unless another program listens there. A symbolic link would lead nowhere in
// a pod that mounts only the second directory.
func shareSocket(own, shared string) error {
	ours, err := os.Stat(own)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if theirs, err := os.Stat(shared); err == nil && (os.SameFile(ours, theirs) || !removeIfDead(shared)) {
		return nil
	}
	return cmp.Or(err, os.MkdirAll(filepath.Dir(shared), 0o711), os.Link(own, shared))
}

// removeIfDead removes a socket on which nothing listens.
func removeIfDead(socket string) (removed bool) {
	if info, err := os.Lstat(socket); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	connection, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		_ = connection.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) && os.Remove(socket) == nil
}
