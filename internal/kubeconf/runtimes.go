package kubeconf

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

// Where add-ons look for containerd.
const (
	DropInDir                = "/etc/containerd/conf.d"
	StandardContainerdConfig = "/etc/containerd/config.toml"
	StandardContainerdSocket = "/run/containerd/containerd.sock"
)

// runtimeSection is a handler's part of containerd's configuration. Validation keeps it to characters that Go and TOML quote alike.
func (h Host) runtimeSection(handler api.RuntimeHandler) []byte {
	section := `plugins."io.containerd.grpc.v1.cri".containerd.runtimes.` + handler.Name
	text := fmt.Appendf(nil, "\n[%s]\nruntime_type = %q\n", section, handler.RuntimeType())
	if handler.Shim != "" {
		text = fmt.Appendf(text, "runtime_path = %q\n", handler.Shim)
	}
	if len(handler.PodAnnotations) > 0 {
		quoted := make([]string, len(handler.PodAnnotations))
		for i, pattern := range handler.PodAnnotations {
			quoted[i] = strconv.Quote(pattern)
		}
		text = fmt.Appendf(text, "pod_annotations = [%s]\n", strings.Join(quoted, ", "))
	}
	if handler.PrivilegedWithoutHostDevices {
		text = append(text, "privileged_without_host_devices = true\n"...)
	}
	if handler.RuntimeType() == api.RuncType {
		text = fmt.Appendf(text, "\n[%s.options]\nRoot = %q\nSystemdCgroup = %t\n", section, RunDir+"/runc", h.Systemd)
	} else if len(handler.Options) > 0 {
		text = fmt.Appendf(text, "\n[%s.options]\n", section)
	}
	for _, name := range slices.Sorted(maps.Keys(handler.Options)) {
		value := handler.Options[name]
		if number, err := strconv.Atoi(value); value != "true" && value != "false" && (err != nil || strconv.Itoa(number) != value) {
			value = strconv.Quote(value)
		}
		text = fmt.Appendf(text, "%s = %s\n", name, value)
	}
	return text
}

// StandardConfig is for StandardContainerdConfig. containerd does not read it; installers copy the default handler from it for their own.
func (h Host) StandardConfig() []byte {
	return append([]byte("# Muster's containerd does not read this file. Put settings in "+DropInDir+".\nversion = 2\n"),
		h.runtimeSection(api.RuntimeHandler{Name: api.DefaultRuntimeHandler})...)
}

// withDropIns returns a configuration that reads the drop-in files and then Muster's own. An installer's file often repeats
// another containerd's whole configuration, which must not replace the directories, the CNI or the cgroup driver.
func withDropIns(own string) []byte {
	return fmt.Appendf(nil, "version = 2\nimports = [%q, %q]\n", DropInDir+"/*.toml", own)
}
