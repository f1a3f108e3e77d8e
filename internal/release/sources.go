package release

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// Pinned are the versions that a download has besides Kubernetes. scripts/common.sh has the same for the lab.
var Pinned = api.ProgramVersions{Etcd: "v3.7.4", Containerd: "v2.3.7", Runc: "v1.5.2", CNI: "v1.9.1"}

// The add-ons' versions. The lab has an earlier patch of Traefik, whose known flaws a download must not bring.
const (
	MetricsServerVersion = "v0.8.1"
	TraefikVersion       = "v3.7.23"
	GatewayAPIVersion    = "v1.5.1"
)

// source is one download. Its locations are URLs without their scheme.
type source struct {
	location, checksums string
	// program is the download's name in the Release. For an archive it is empty, and members names what is
	// wanted of it by its base name, or returns "".
	program string
	members func(base string) string
	// optional ones are left out where a mirror lacks them.
	optional bool
}

func sources(kubernetes, architecture string) []source {
	var all []source
	for _, name := range api.RequiredPrograms() {
		if location := fmt.Sprintf("dl.k8s.io/release/%s/bin/linux/%s/%s", kubernetes, architecture, name); name != "etcd" {
			all = append(all, source{location: location, checksums: location + ".sha256", program: name})
		}
	}
	etcd := github("etcd-io/etcd", Pinned.Etcd, "etcd-%s-linux-%s.tar.gz", Pinned.Etcd, architecture)
	containerd := github("containerd/containerd", Pinned.Containerd, "containerd-static-%s-linux-%s.tar.gz", strings.TrimPrefix(Pinned.Containerd, "v"), architecture)
	runc := github("opencontainers/runc", Pinned.Runc, "runc.%s", architecture)
	cni := github("containernetworking/plugins", Pinned.CNI, "cni-plugins-linux-%s-%s.tgz", architecture, Pinned.CNI)
	traefik := github("traefik/traefik", TraefikVersion, "traefik_%s_linux_%s.tar.gz", TraefikVersion, architecture)
	return append(all,
		source{location: traefik, checksums: fmt.Sprintf("%s/traefik_%s_checksums.txt", path.Dir(traefik), TraefikVersion), members: only("", api.FileTraefik), optional: true},
		listed("kubernetes-sigs/metrics-server", MetricsServerVersion, "metrics-server-linux-"+architecture, api.FileMetricsServer),
		listed("kubernetes-sigs/gateway-api", GatewayAPIVersion, "standard-install.yaml", api.FileGatewayAPI),
		source{location: etcd, checksums: path.Dir(etcd) + "/SHA256SUMS", members: only("", "etcd")},
		source{location: containerd, checksums: containerd + ".sha256sum", members: only("", runtimePrograms...)},
		source{location: runc, checksums: path.Dir(runc) + "/runc.sha256sum", program: "runc"},
		source{location: cni, checksums: cni + ".sha256", members: only("cni/", "bandwidth", "bridge", "firewall", "host-local", "loopback", "portmap", "ptp", "tuning")},
	)
}

// listed is an add-on whose makers publish no checksums. GitHub's record of the release has one for each file.
func listed(repository, tag, file, name string) source {
	return source{location: github(repository, tag, "%s", file), checksums: githubAPI + "repos/" + repository + "/releases/tags/" + tag, program: name, optional: true}
}

const githubAPI = "api.github.com/"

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
