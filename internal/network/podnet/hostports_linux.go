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
)

// hostPortChain is where the portmap plugin lists all pods that have host ports.
const hostPortChain = "CNI-HOSTPORT-DNAT"

// attachment is the container runtime's record of one pod on the pod network.
type attachment struct {
	ContainerID    string `json:"containerId"`
	IfName         string `json:"ifName"`
	NetworkName    string `json:"networkName"`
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

func (d directories) attachments() (all []attachment) {
	entries, _ := os.ReadDir(d.results)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), networkName+"-") {
			continue
		}
		a := attachment{path: filepath.Join(d.results, entry.Name())}
		if content, err := os.ReadFile(a.path); err == nil && json.Unmarshal(content, &a) == nil && a.NetworkName == networkName {
			all = append(all, a)
		}
	}
	return all
}

// restoreHostPorts runs portmap again for every pod once its rules have been flushed; the runtime never would.
// It looks for portmap's entry rule and not for each pod's, which is rightly missing while a pod is being deleted.
func (d directories) restoreHostPorts() error {
	flushed := map[family]bool{}
	var errs []error
	for _, a := range d.attachments() {
		var result attachmentResult
		if len(a.CapabilityArgs.PortMappings) == 0 || json.Unmarshal(a.Result, &result) != nil || !result.live() {
			continue
		}
		lost := false
		for _, ip := range result.IPs {
			f := familyOf(ip.Address.Addr())
			if _, known := flushed[f]; !known {
				rules, err := tool{}.run(f.iptables, "-w", "-t", "nat", "-S", "PREROUTING")
				flushed[f] = err == nil && !strings.Contains(rules, hostPortChain)
			}
			lost = lost || flushed[f]
		}
		if lost {
			errs = append(errs, d.mapPorts(a, result.namespace()))
		}
	}
	return errors.Join(errs...)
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
	found := slices.IndexFunc(d.plugins, func(dir string) bool { return installed(filepath.Join(dir, "portmap")) })
	if found < 0 {
		return fmt.Errorf("host ports were flushed, and portmap is in none of %s: recreate the pods that have them", strings.Join(d.plugins, ", "))
	}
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
		"CNI_COMMAND=ADD", "CNI_CONTAINERID=" + a.ContainerID, "CNI_IFNAME=" + a.IfName, "CNI_NETNS=" + namespace, "CNI_PATH=" + d.plugins[found],
	}}.run(filepath.Join(d.plugins[found], "portmap"))
	return err
}
