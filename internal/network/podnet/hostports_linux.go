package podnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"

	"github.com/muster/muster/internal/durable"
)

// The portmap plugin lists all pods that have host ports in a chain or, on a host without iptables, in a table of its own.
const (
	hostPortChain = "CNI-HOSTPORT-DNAT"
	hostPortTable = "cni_hostport"
)

// attachment is the container runtime's record of one pod on the pod network.
type attachment struct {
	ContainerID    string      `json:"containerId"`
	IfName         string      `json:"ifName"`
	NetworkName    string      `json:"networkName"`
	Args           [][2]string `json:"cniArgs"`
	CapabilityArgs struct {
		PortMappings []json.RawMessage `json:"portMappings"`
	} `json:"capabilityArgs"`
	Result json.RawMessage `json:"result"`

	path string
}

type attachmentResult struct {
	Interfaces []struct{ Name, Sandbox string }
	IPs        []struct{ Address netip.Prefix }
}

// ofCluster tells a pod, on whichever CNI, from a container of another runtime on the host. Podman sets K8S_POD_NAME too.
func (a attachment) ofCluster() bool {
	return a.NetworkName == networkName || slices.ContainsFunc(a.Args, func(arg [2]string) bool { return arg[0] == "K8S_POD_UID" })
}

// attachments returns the records whose files' names have a prefix. Those begin with their network's.
func (d directories) attachments(prefix string) (all []attachment) {
	entries, _ := os.ReadDir(d.results)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		a := attachment{path: filepath.Join(d.results, entry.Name())}
		if content, err := os.ReadFile(a.path); err == nil && json.Unmarshal(content, &a) == nil {
			all = append(all, a)
		}
	}
	return all
}

// restoreHostPorts runs portmap again for every pod once its rules have been flushed; the runtime never would.
// It looks for portmap's entry rule and not for each pod's, which is rightly missing while a pod is being deleted.
// That rule comes back before any pod's, so a file notes a repair until all of it has worked.
func (d directories) restoreHostPorts() error {
	note := filepath.Join(d.data, "repairing-host-ports")
	_, err := os.Stat(note)
	unfinished, flushed := err == nil, map[family]bool{}
	var errs []error
	for _, a := range d.attachments(networkName + "-") {
		var result attachmentResult
		if a.NetworkName != networkName || len(a.CapabilityArgs.PortMappings) == 0 || json.Unmarshal(a.Result, &result) != nil || !result.live() {
			continue
		}
		lost := unfinished
		for _, ip := range result.IPs {
			f := familyOf(ip.Address.Addr())
			if _, known := flushed[f]; !known {
				flushed[f] = hostPortsFlushed(f)
			}
			lost = lost || flushed[f]
		}
		if lost {
			errs = append(errs, durable.Write(note, nil, 0o600), d.mapPorts(a, result.namespace()))
		}
	}
	if err := errors.Join(errs...); err != nil || !unfinished && len(errs) == 0 {
		return err
	}
	return os.Remove(note)
}

func hostPortsFlushed(f family) bool {
	table := &nftables.Table{Name: hostPortTable, Family: nftables.TableFamily(f.number)}
	if rules, _ := new(nftables.Conn).GetRules(table, &nftables.Chain{Name: "prerouting"}); len(rules) > 0 {
		return false
	}
	if !installed(f.iptables) {
		return true
	}
	rules, err := tool{}.run(f.iptables, "-w", "-t", "nat", "-S", "PREROUTING")
	return err == nil && !strings.Contains(rules, hostPortChain)
}

// removeHostPortTables leaves a table that holds the ports of other runtimes' containers, with only those.
func removeHostPortTables(others []string) error {
	conn := &nftables.Conn{}
	chains, err := conn.ListChains()
	if err != nil {
		return fmt.Errorf("listing nftables chains: %w", err)
	}
	shared := map[nftables.Table]bool{}
	for _, chain := range chains {
		if chain.Table.Name != hostPortTable {
			continue
		}
		rules, err := conn.GetRules(chain.Table, chain)
		if err != nil {
			return fmt.Errorf("listing the table %s: %w", hostPortTable, err)
		}
		keep := shared[*chain.Table]
		for _, rule := range rules {
			if container, _ := userdata.GetString(rule.UserData, userdata.TypeComment); slices.Contains(others, container) {
				keep = true
			} else if container != "" {
				if err := conn.DelRule(rule); err != nil {
					return err
				}
			}
		}
		shared[*chain.Table] = keep
	}
	for table, keep := range shared {
		if !keep {
			conn.DelTable(&table)
		}
	}
	return conn.Flush()
}

// live tells a running pod from the record of one that a reboot ended.
func (r attachmentResult) live() bool {
	for _, end := range r.Interfaces {
		if end.Sandbox == "" && end.Name != Bridge {
			link, _ := findLink(end.Name)
			return link != nil
		}
	}
	return false
}

func (r attachmentResult) namespace() string {
	for _, end := range r.Interfaces {
		if end.Sandbox != "" {
			return end.Sandbox
		}
	}
	return ""
}

func (d directories) mapPorts(a attachment, namespace string) error {
	request, err := json.Marshal(struct {
		CNIVersion    string                       `json:"cniVersion"`
		Name          string                       `json:"name"`
		Type          string                       `json:"type"`
		RuntimeConfig map[string][]json.RawMessage `json:"runtimeConfig"`
		PrevResult    json.RawMessage              `json:"prevResult"`
	}{cniVersion, networkName, "portmap", map[string][]json.RawMessage{"portMappings": a.CapabilityArgs.PortMappings}, a.Result})
	if err != nil {
		return err
	}
	_, err = tool{input: string(request), env: []string{
		"CNI_COMMAND=ADD", "CNI_CONTAINERID=" + a.ContainerID, "CNI_IFNAME=" + a.IfName, "CNI_NETNS=" + namespace, "CNI_PATH=" + d.plugins,
	}}.run(filepath.Join(d.plugins, "portmap"))
	if err != nil {
		return fmt.Errorf("host ports were flushed, and putting them back fails: %w. If that lasts, recreate the pods that have them", err)
	}
	return nil
}
