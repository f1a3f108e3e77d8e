package release

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster/muster/api"
)

const (
	etcdVersion = "v3.7.4"
	runcVersion = "v1.3.3"
	cniVersion  = "v1.8.0"
)

// source is one download. Its locations are URLs without their scheme.
type source struct {
	location, checksums string
	// program is the download's name in the Release. For an archive it is empty, and members names what is
	// wanted of it by its base name, or returns "".
	program string
	members func(base string) string
}

func sources(kubernetes, architecture string) []source {
	var all []source
	for _, name := range api.RequiredPrograms() {
		if location := fmt.Sprintf("dl.k8s.io/release/%s/bin/linux/%s/%s", kubernetes, architecture, name); name != "etcd" {
			all = append(all, source{location: location, checksums: location + ".sha256", program: name})
		}
	}
	containerdTag := containerdVersion(kubernetes)
	etcd := github("etcd-io/etcd", etcdVersion, "etcd-%s-linux-%s.tar.gz", etcdVersion, architecture)
	containerd := github("containerd/containerd", containerdTag, "containerd-static-%s-linux-%s.tar.gz", strings.TrimPrefix(containerdTag, "v"), architecture)
	runc := github("opencontainers/runc", runcVersion, "runc.%s", architecture)
	cni := github("containernetworking/plugins", cniVersion, "cni-plugins-linux-%s-%s.tgz", architecture, cniVersion)
	return append(all,
		source{location: etcd, checksums: path.Dir(etcd) + "/SHA256SUMS", members: only("", "etcd")},
		source{location: containerd, checksums: containerd + ".sha256sum", members: only("", runtimePrograms...)},
		source{location: runc, checksums: path.Dir(runc) + "/runc.sha256sum", program: "runc"},
		source{location: cni, checksums: cni + ".sha256", members: only("cni/", "bandwidth", "bridge", "firewall", "host-local", "loopback", "portmap", "ptp", "tuning")},
	)
}

// containerdVersion moves to containerd 2 with the last Kubernetes that still works with containerd 1.
func containerdVersion(kubernetes string) string {
	if version.MustParseGeneric(kubernetes).LessThan(version.MajorMinor(1, 35)) {
		return "v1.7.29"
	}
	return "v2.1.5"
}

func github(repository, tag, file string, args ...any) string {
	return fmt.Sprintf("github.com/%s/releases/download/%s/%s", repository, tag, fmt.Sprintf(file, args...))
}

func only(prefix string, names ...string) func(string) string {
	return func(base string) string {
		if slices.Contains(names, base) {
			return prefix + base
		}
		return ""
	}
}
