package kubeconf

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

func (h Host) registriesDir() string { return h.Conf("registries") }

// addRegistries adds to containerd's files, whose main one is at config. Validation keeps names and URLs
// to characters that Go and TOML quote alike, and logins are in base64.
func (c Config) addRegistries(files map[string][]byte, config string) {
	const section = `plugins."io.containerd.grpc.v1.cri".registry`
	options := c.Node.Options[protocol.TierNode]
	if len(options.Registries) == 0 && len(options.Logins) == 0 {
		return
	}
	files[config] = fmt.Appendf(files[config], "\n[%s]\nconfig_path = %q\n", section, c.registriesDir())
	for _, host := range slices.Sorted(maps.Keys(options.Logins)) {
		files[config] = fmt.Appendf(files[config], "\n[%s.configs.%q.auth]\nauth = %q\n", section, host, options.Logins[host])
	}
	for name, registry := range options.Registries {
		dir, trust := filepath.Join(c.registriesDir(), filepath.Base("/"+name)), ""
		if registry.Authorities != "" {
			path := filepath.Join(dir, "ca.crt")
			files[path], trust = []byte(registry.Authorities), fmt.Sprintf("ca = %q\n", path)
		}
		// containerd 1.6 refuses a file without the table host.
		hosts := fmt.Appendf(nil, "server = %q\n%s\n[host]\n", "https://"+protocol.RegistryHost(name), trust)
		for _, mirror := range registry.Mirrors {
			hosts = fmt.Appendf(hosts, "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n%s", mirror, trust)
			if parsed, err := url.Parse(mirror); err == nil && strings.Contains(parsed.Path+"/", "/v2/") {
				hosts = append(hosts, "override_path = true\n"...)
			}
		}
		files[filepath.Join(dir, "hosts.toml")] = hosts
	}
}
