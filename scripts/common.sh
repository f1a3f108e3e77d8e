# shellcheck shell=bash
# Sourced by the other scripts: what is pinned, where it is installed, and how to become root.

kubernetes_version=v1.34.3
release_dir=${MUSTER_RELEASE:-/usr/local/lib/muster/releases/$kubernetes_version}
# The tests upgrade from this one. It has no runtime, so its hosts run the machine's own containerd.
previous_version=v1.33.4
previous_dir=/usr/local/lib/muster/releases/$previous_version
# internal/release/sources.go pins the same, but for a later patch of Traefik than conda-forge has.
containerd_version=v2.3.7
runc_version=v1.5.2
cni_version=v1.9.1
metrics_server_version=v0.8.1
traefik_version=v3.7.1
gateway_api_version=v1.5.1
consul_version=1.7.3
stores_dir=/usr/local/lib/muster/stores
helm_version=4.2.0
seaweedfs_version=4.18
tools_dir=/usr/local/lib/muster/tools
PATH=$PATH:/usr/sbin:/sbin
export CGO_ENABLED=0

say() { echo "$*" >&2; }

fail() {
	say "error: $*"
	exit 1
}

# usage: as_root PURPOSE COMMAND [ARG...]
as_root() {
	if [ "$(id -u)" = 0 ]; then
		"${@:2}"
	elif command -v sudo >/dev/null; then
		sudo -p "Password of %u, to $1: " "${@:2}"
	else
		fail "it takes root to $1, and sudo is not installed. Run this as root."
	fi
}
