package e2e

import (
	"strings"

	"github.com/google/go-cmp/cmp"
)

// usedBefore makes a lab host one that kubeadm has had, and whose kernel is not set as the kubelet likes it. Those files are stand-ins.
const usedBefore = `mkdir -p /etc/cni/net.d
	echo '{"cniVersion": "1.0.0", "name": "old", "plugins": [{"type": "flannel"}]}' >/etc/cni/net.d/10-flannel.conflist
	for setting in kernel/panic kernel/panic_on_oops vm/overcommit_memory; do test $(stat -f -c %T /proc/sys/$setting) = tmpfs; echo 0 >/proc/sys/$setting; done
	echo 0 >/proc/sys/net/ipv4/ip_forward`

// sharedState prints what a node shares with the rest of its machine.
const sharedState = `cd /proc/sys; grep -rs . kernel/panic kernel/panic_on_oops vm/overcommit_memory net/ipv4/ip_forward net/ipv4/conf net/ipv6/conf/*/forwarding net/bridge || true
	find /etc /opt /run /var/lib /var/log -xdev \( -path /var/lib/muster -o -path /etc/ssl -o -path /etc/alternatives \) -prune -o -print 2>/dev/null | sort; nft list ruleset`

func (l *lab) sharesAgain(host, before string) {
	l.t.Helper()
	if diff := cmp.Diff(strings.Split(before, "\n"), strings.Split(l.on(host, sharedState), "\n")); diff != "" {
		l.t.Errorf("the wipe has left %s changed:\n%s", host, diff)
	}
}
