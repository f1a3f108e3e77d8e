// Package announcer is the program that draws traffic to a host: it announces Services' own addresses by ARP, NDP or BGP and has the kernel
// lead them to pods, and announces a floating address that goes by BGP. It also keeps node ports as closed as their Services.
// It needs neither a manager nor its agent, and carries on while the API is down.
package announcer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/protocol"
)

// configFormat is the version of the file that this program writes, and the newest that it reads.
const configFormat = 1

const sessionsPath = "/sessions"

// Config is the content of an announcer's file.
type Config struct {
	Self     protocol.Peer     `json:"self"`
	Peers    []protocol.Peer   `json:"peers"`
	Network  protocol.Network  `json:"network"`
	Announce protocol.Announce `json:"announce"`
	// Floating is the cluster's, and Routed is protocol.Front's. Candidates are the hosts that forward it.
	Floating   netip.Addr     `json:"floating,omitzero"`
	Routed     bool           `json:"routed,omitempty"`
	Candidates []string       `json:"candidates,omitempty"`
	SiteRanges []netip.Prefix `json:"siteRanges"`
	// These two are tenant.Watcher's, and are read only at the start.
	Kubeconfig string `json:"kubeconfig"`
	StateFile  string `json:"stateFile"`

	// ranked keeps the results of inSubnet.
	ranked map[netip.Addr][]protocol.Peer
}

// ConfigFor returns a host's Config.
func ConfigFor(node *protocol.Node, kubeconfig, stateFile string) Config {
	c := Config{Self: node.Self, Peers: node.Peers, Network: node.Network, Announce: node.Announce, Kubeconfig: kubeconfig, StateFile: stateFile}
	if front := node.Front; front != nil {
		c.Floating, c.Routed, c.SiteRanges = front.Address, front.Routed, front.SiteRanges
		for _, candidate := range front.Candidates {
			c.Candidates = append(c.Candidates, candidate.Name)
		}
	}
	return c
}

func (c Config) encode() []byte { return durable.Encode(configFormat, c) }

// Write replaces the file at path, unless it already says the same. A running announcer follows it.
func (c Config) Write(path string) error { return durable.Write(path, c.encode(), 0o600) }

// Probe returns nil if this host's announcer does as c says. It then announces no address that c lacks.
func (c Config) Probe(ctx context.Context) error {
	return resident.Probe(ctx, http.DefaultClient, protocol.AnnouncerPort, c.encode())
}

// Sessions asks this host's announcer.
func Sessions(ctx context.Context) (sessions []api.BGPSession, err error) {
	body, err := resident.Ask(ctx, http.DefaultClient, protocol.AnnouncerPort, sessionsPath)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(body, &sessions)
	return sessions, err
}

// load returns the zero Config for a file whose digest is known.
func load(path, known string) (c Config, digest string, err error) {
	content, err := os.ReadFile(path)
	if digest = resident.Digest(content); err != nil || digest == known {
		return c, digest, err
	}
	if err := durable.Decode(path, content, configFormat, &c); err != nil {
		return Config{}, "", err
	}
	if slices.ContainsFunc(append(slices.Clip(c.Peers), c.Self), func(p protocol.Peer) bool { return len(p.Addresses) == 0 }) {
		return Config{}, "", fmt.Errorf("%s: self and each of peers need an address", path)
	}
	c.ranked = map[netip.Addr][]protocol.Peer{}
	return c, digest, nil
}
