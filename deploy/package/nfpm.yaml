# scripts/dist runs nfpm in a directory that holds the archive's files.
name: muster
version: ${PACKAGE_VERSION}
arch: ${PACKAGE_ARCHITECTURE}
section: admin
maintainer: The Muster authors <muster@example.invalid>
description: Turns a pool of Linux machines into highly available Kubernetes clusters
homepage: https://github.com/muster/muster
license: Apache-2.0
# Only hosts need these.
suggests: [nftables, iptables]
rpm: {buildhost: localhost}
scripts:
  postinstall: after-install
  preremove: before-remove
contents:
  - {src: muster, dst: /usr/bin/muster}
  - {src: systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: completions/muster.bash, dst: /usr/share/bash-completion/completions/muster}
  - {src: completions/muster.fish, dst: /usr/share/fish/vendor_completions.d/muster.fish}
  - {src: completions/muster.zsh, dst: /usr/share/zsh/vendor-completions/_muster, packager: deb}
  - {src: completions/muster.zsh, dst: /usr/share/zsh/site-functions/_muster, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/muster/copyright, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/muster/LICENSE, type: license, packager: rpm}
  - {src: README.md, dst: /usr/share/doc/muster/README.md}
  - {src: docs, dst: /usr/share/doc/muster/docs, type: tree}
  - {src: examples, dst: /usr/share/muster/examples, type: tree}
