package podnet

import (
	"encoding/json"
	"net/netip"
	"path/filepath"

	"github.com/muster/muster/internal/durable"
)

const cniVersion = "1.0.0"

type conflist struct {
	CNIVersion string      `json:"cniVersion"`
	Name       string      `json:"name"`
	Plugins    []cniPlugin `json:"plugins"`
}

type cniPlugin struct {
	Type             string          `json:"type"`
	Bridge           string          `json:"bridge,omitempty"`
	MTU              int             `json:"mtu,omitempty"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	HairpinMode      bool            `json:"hairpinMode,omitempty"`
	IPAM             hostLocal       `json:"ipam,omitzero"`
	Capabilities     map[string]bool `json:"capabilities,omitempty"`
}

type hostLocal struct {
	Type    string           `json:"type"`
	DataDir string           `json:"dataDir"`
	Ranges  [][]addressRange `json:"ranges"`
}

type addressRange struct {
	Subnet netip.Prefix `json:"subnet"`
}

func (d directories) conflistPath() string { return filepath.Join(d.conf, ConfFile) }

func (d directories) writeConflist(l layout, mtu int) error {
	addresses := hostLocal{Type: "host-local", DataDir: d.data}
	for _, block := range l.Self.PodCIDRs {
		addresses.Ranges = append(addresses.Ranges, []addressRange{{block.Masked()}})
	}
	encoded, err := json.MarshalIndent(conflist{CNIVersion: cniVersion, Name: networkName, Plugins: []cniPlugin{
		{Type: "bridge", Bridge: Bridge, MTU: mtu, IsDefaultGateway: true, HairpinMode: true, IPAM: addresses},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
	if err != nil {
		return err
	}
	return durable.Write(d.conflistPath(), append(encoded, '\n'), 0o644)
}
