package podnet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// settingsDir holds the kernel's network settings. Those used here all belong to one network namespace.
const settingsDir = "/proc/sys/net"

func ensureSettings(l layout) error {
	errs := []error{loadBridgeFilter()}
	for _, block := range l.Self.PodCIDRs {
		f := familyOf(block.Addr())
		// Without this, a Service's answer from a pod on the same bridge would skip the reverse translation.
		errs = append(errs, set("bridge/bridge-nf-call-"+f.iptables, "1"))
	}
	return errors.Join(append(errs, ensureForwarding(l))...)
}

// ensureGatewaySettings also turns off redirects. Forwarded packets leave by the link that they came in on, and the
// redirects that the kernel would make for them, only to drop them, use up its allowance of real ICMP errors.
func ensureGatewaySettings(l layout, uplink string) error {
	return errors.Join(ensureForwarding(l), set("ipv4/conf/all/send_redirects", "0"), set("ipv4/conf/"+uplink+"/send_redirects", "0"))
}

func ensureForwarding(l layout) error {
	var errs []error
	for _, pods := range l.Network.PodCIDRs {
		if pods.Addr().Is4() {
			errs = append(errs, forwardIPv4())
		} else {
			errs = append(errs, forwardIPv6())
		}
	}
	return errors.Join(errs...)
}

func forwardIPv4() error {
	err := set("ipv4/ip_forward", "1")
	if setting("ipv4/conf/"+Tunnel+"/rp_filter") == "" {
		return err
	}
	// A host in another segment answers pods through the tunnel, which a strict reverse path check would refuse.
	const loose = "2"
	return errors.Join(err, set("ipv4/conf/"+Tunnel+"/rp_filter", loose))
}

func forwardIPv6() error {
	const forwarding = "ipv6/conf/all/forwarding"
	if setting(forwarding) != "1" {
		// A host that forwards drops the routes that it learnt from router advertisements, unless accept_ra is 2.
		interfaces, _ := os.ReadDir(filepath.Join(settingsDir, "ipv6/conf"))
		for _, entry := range interfaces {
			name, acceptRA := entry.Name(), "ipv6/conf/"+entry.Name()+"/accept_ra"
			if name == "all" || name == "default" || name == "lo" || setting(acceptRA) != "1" {
				continue
			}
			if err := set(acceptRA, "2"); err != nil {
				return err
			}
		}
	}
	errs := []error{set(forwarding, "1")}
	// No pod may announce itself as the host's router.
	for _, link := range []string{Bridge, Tunnel} {
		if acceptRA := "ipv6/conf/" + link + "/accept_ra"; setting(acceptRA) != "" {
			errs = append(errs, set(acceptRA, "0"))
		}
	}
	return errors.Join(errs...)
}

func hasBridgeFilter() bool { return setting("bridge/bridge-nf-call-iptables") != "" }

func loadBridgeFilter() error {
	if hasBridgeFilter() {
		return nil
	}
	_, err := tool{}.run("modprobe", "br_netfilter")
	return err
}

// setting returns "" for one that the kernel does not have.
func setting(name string) string {
	value, _ := os.ReadFile(filepath.Join(settingsDir, name))
	return strings.TrimSpace(string(value))
}

func set(name, value string) error {
	if setting(name) == value {
		return nil
	}
	if err := os.WriteFile(filepath.Join(settingsDir, name), []byte(value), 0o644); err != nil {
		return fmt.Errorf("changing a kernel setting: %w", err)
	}
	return nil
}
