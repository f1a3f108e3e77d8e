// Package checks looks for what would break a node on this host. It changes nothing.
//
// Only what surely breaks a node fails; the rest warns. One that could not be run says so, and finds nothing.
// A finding holds no number that moves by itself, because each change of one is a write to the manager's store.
package checks

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster/muster/api"
)

// Options say what is Muster's own on the host.
type Options struct {
	// Claimed is set while the host belongs to a cluster, whose programs, ports and files are then no finding.
	Claimed bool
	// DataDir is the agent's directory. It need not exist yet.
	DataDir string
	// Addresses are those by which a cluster would know the host, the main one first.
	Addresses []netip.Prefix
}

// host reads a machine's files below root.
type host struct {
	Options
	root string
	// searchPath is where programs are looked for.
	searchPath []string
	// trouble, if set, takes the first reason why a file that may well be there could not be read.
	trouble *error
}

// try makes a check's outcome unknown if something that it needed could not be read.
func (h host) try(check func(host) api.HostCheck) api.HostCheck {
	h.trouble = new(error)
	outcome := check(h)
	if *h.trouble != nil {
		return unknown(outcome.Name, *h.trouble)
	}
	return outcome
}

// note passes over what is missing, closed to this user, or of a process that has ended.
func (h host) note(err error) {
	failure, failed := errors.AsType[*fs.PathError](err)
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.ENOTDIR)
	if failed && !absent && h.trouble != nil && *h.trouble == nil {
		*h.trouble = fmt.Errorf("reading the host's files: %w", failure.Err)
	}
}

// read returns "" for a file that is missing or closed to this user.
func (h host) read(path string) string {
	content, err := os.ReadFile(filepath.Join(h.root, path))
	h.note(err)
	return strings.TrimSpace(string(content))
}

func (h host) exists(path string) bool {
	_, err := os.Stat(filepath.Join(h.root, path))
	h.note(err)
	return err == nil
}

func (h host) list(dir string) []string {
	entries, err := os.ReadDir(filepath.Join(h.root, dir))
	h.note(err)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

func (h host) link(path string) string {
	target, _ := os.Readlink(filepath.Join(h.root, path))
	return target
}

// rows splits a file into lines of fields, and drops those with fewer than width.
func (h host) rows(path string, width int) [][]string {
	var rows [][]string
	for line := range strings.Lines(h.read(path)) {
		if fields := strings.Fields(line); len(fields) >= width {
			rows = append(rows, fields)
		}
	}
	return rows
}

func passed(name, found string) api.HostCheck {
	return api.HostCheck{Name: name, Severity: api.CheckPassed, Found: found}
}

func warning(name, found, fix string) api.HostCheck {
	return api.HostCheck{Name: name, Severity: api.CheckWarning, Found: found, Fix: fix}
}

func failed(name, found, fix string) api.HostCheck {
	return api.HostCheck{Name: name, Severity: api.CheckFailed, Found: found, Fix: fix}
}

func unknown(name string, why error) api.HostCheck {
	return api.HostCheck{
		Name: name, Severity: api.CheckUnknown, Found: "could not be checked: " + why.Error(),
		Fix: "The agent tries again by itself. If this stays, see whether the host is overloaded or a disk is failing.",
	}
}

func join(items []string) string { return strings.Join(items, ", ") }
