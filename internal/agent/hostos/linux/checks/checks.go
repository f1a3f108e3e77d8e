// Package checks looks for what would break a node on this host. It changes nothing.
//
// Only what surely breaks a node fails; the rest warns. A finding holds no number that moves by itself,
// because each change of one is a write to the manager's store.
package checks

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/api"
)

// Options say what is Muster's own on the host.
type Options struct {
	// Claimed is set while the host belongs to a cluster, whose programs, ports and files are then no finding.
	Claimed bool
	// DataDir is the agent's directory. It need not exist yet.
	DataDir string
}

// host reads a machine's files below root.
type host struct {
	Options
	root string
	// searchPath is where programs are looked for.
	searchPath []string
}

// read returns "" for a file that is missing or closed to this user.
func (h host) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(h.root, path))
	return strings.TrimSpace(string(content))
}

func (h host) exists(path string) bool {
	_, err := os.Stat(filepath.Join(h.root, path))
	return err == nil
}

func (h host) list(dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(h.root, dir))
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

func join(items []string) string { return strings.Join(items, ", ") }
