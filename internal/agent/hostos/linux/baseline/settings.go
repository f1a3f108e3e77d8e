package baseline

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const settingsDir = "/proc/sys"

// changed are the kernel's settings that a node changes, and the values that it gives them. Writing one that turns on
// forwarding changes some of those that follow it, so it comes before them.
var changed = []struct {
	pattern, value string
	// unloaded is the value that has the same effect as the setting's module not being loaded.
	unloaded string
	// routing settings are needed by any other software that has containers or guests on a bridge.
	routing bool
}{
	// The kubelet's.
	{pattern: "kernel/panic", value: "10"},
	{pattern: "kernel/panic_on_oops", value: "1"},
	{pattern: "kernel/keys/root_maxkeys", value: "1000000"},
	{pattern: "kernel/keys/root_maxbytes", value: "25000000"},
	{pattern: "vm/overcommit_memory", value: "1"},
	{pattern: "vm/panic_on_oom", value: "0"},

	{pattern: "net/ipv4/ip_forward", value: "1", routing: true},
	{pattern: "net/ipv4/conf/default/forwarding", value: "1", routing: true},
	{pattern: "net/ipv4/conf/*/forwarding", value: "1", routing: true},
	{pattern: "net/ipv4/conf/all/accept_redirects", value: "0", routing: true},
	{pattern: "net/ipv4/conf/*/send_redirects", value: "0"},
	{pattern: "net/ipv6/conf/all/forwarding", value: "1", routing: true},
	{pattern: "net/ipv6/conf/default/forwarding", value: "1", routing: true},
	{pattern: "net/ipv6/conf/*/forwarding", value: "1", routing: true},
	{pattern: "net/ipv6/conf/*/accept_ra", value: "2", routing: true},
	{pattern: "net/bridge/bridge-nf-call-arptables", value: "1", unloaded: "0", routing: true},
	{pattern: "net/bridge/bridge-nf-call-iptables", value: "1", unloaded: "0", routing: true},
	{pattern: "net/bridge/bridge-nf-call-ip6tables", value: "1", unloaded: "0", routing: true},
}

// kernel is how the running kernel was set.
type kernel struct {
	Settings map[string]string `json:"settings"`
	Bridges  []string          `json:"bridges"`
}

func (m Machine) readKernel() kernel {
	k := kernel{Settings: map[string]string{}, Bridges: m.bridges()}
	for _, c := range changed {
		if c.unloaded != "" {
			k.Settings[c.pattern] = c.unloaded
		}
		for _, name := range m.settings(c.pattern) {
			k.Settings[name] = m.setting(name)
		}
	}
	return k
}

// restoreKernel leaves alone a setting that someone has given another value than the node's.
func (m Machine) restoreKernel(was kernel, keepRouting bool) (err error) {
	var names []string
	wanted := map[string]string{}
	for _, c := range changed {
		for _, name := range m.settings(c.pattern) {
			before, known := was.Settings[name]
			if !known || slices.Contains(names, name) || c.routing && keepRouting {
				continue
			}
			if names, wanted[name] = append(names, name), m.setting(name); wanted[name] == c.value {
				wanted[name] = before
			}
		}
	}
	for _, name := range names {
		if m.setting(name) == wanted[name] {
			continue
		}
		// A link may vanish meanwhile.
		if failure := os.WriteFile(m.at(settingsDir, name), []byte(wanted[name]+"\n"), 0o644); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("putting back a kernel setting: %w", failure))
		}
	}
	return err
}

func (m Machine) settings(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(m.at(settingsDir)), pattern)
	return names
}

func (m Machine) setting(name string) string {
	value, _ := os.ReadFile(m.at(settingsDir, name))
	return strings.TrimSpace(string(value))
}

func (m Machine) bridges() (names []string) {
	found, _ := filepath.Glob(m.at("/sys/class/net/*/bridge"))
	for _, path := range found {
		names = append(names, filepath.Base(filepath.Dir(path)))
	}
	return names
}
