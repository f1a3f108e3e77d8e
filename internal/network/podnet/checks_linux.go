package podnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"

	"github.com/google/nftables"

	"github.com/muster/muster/internal/protocol"
)

// proxyTable is kube-proxy's, in each IP family.
const proxyTable = "kube-proxy"

var tableFamilies = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
}

// IsOwnTable reports whether a node's programs have written an nftables table.
func IsOwnTable(name string) bool {
	return name == tableName || strings.HasPrefix(name, tableName+"-") || name == proxyTable || name == hostPortTable
}

// Uplink returns the name of the link that has an address.
func Uplink(address netip.Addr) (string, error) {
	link, err := linkWith(address)
	if err != nil {
		return "", err
	}
	return link.Attrs().Name, nil
}

// NftVersion returns one like 1.0.6.
func NftVersion(ctx context.Context) (string, error) {
	banner, err := tool{}.runUntil(ctx, "nft", "--version")
	version, _, _ := strings.Cut(strings.TrimPrefix(banner, "nftables v"), " ")
	return version, err
}

// Unsupported says what the kernel lacks for the pod network and the firewall, or returns "". It changes no rule.
// An error means that it could not find out.
func Unsupported(ctx context.Context) (what string, err error) {
	if _, err := (tool{input: trialTable}).runUntil(ctx, "nft", "--check", "-f", "-"); refused(err) {
		return fmt.Sprintf("the kernel lacks nftables, NAT or fib lookups (%v)", err), nil
	} else if err != nil || hasBridgeFilter() {
		return "", err
	}
	if _, err = (tool{}).runUntil(ctx, "modprobe", "--dry-run", "br_netfilter"); refused(err) || errors.Is(err, exec.ErrNotFound) {
		return "the kernel module br_netfilter cannot be loaded", nil
	}
	return "", err
}

// refused tells a program's own answer from its being killed, or not started.
func refused(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.Exited()
}

const trialTable = `table inet muster-trial {
	chain filter { type filter hook prerouting priority mangle; ct state new fib saddr . iif oif missing drop; }
	chain services { type filter hook input priority filter; numgen random mod 2 0 reject; }
	chain nat { type nat hook postrouting priority srcnat; masquerade fully-random; }
}`

// ProxyRulesMissing reports whether kube-proxy lacks rules for one of the cluster's IP families. It writes only what
// has changed, so after a flush it must be restarted.
func ProxyRulesMissing(node *protocol.Node) bool {
	if node.Network.OwnProxy {
		return false
	}
	conn := &nftables.Conn{}
	for _, services := range node.Network.ServiceCIDRs {
		t := &nftables.Table{Name: proxyTable, Family: nftables.TableFamilyIPv6}
		if services.Addr().Is4() {
			t.Family = nftables.TableFamilyIPv4
		}
		if rules, _ := conn.GetRules(t, &nftables.Chain{Name: "nat-prerouting"}); len(rules) == 0 {
			return true
		}
	}
	return false
}
