// Package gateway is the program that makes a cluster reachable: it takes part in holding the floating address, and has
// the kernel forward the cluster's ports. It needs neither a manager nor its agent, and carries on while the API is down.
package gateway

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/protocol"
)

// configFormat is the version of the file that this program writes, and the newest that it reads.
const configFormat = 1

// Config is the content of a gateway's file.
type Config struct {
	Self    protocol.Peer    `json:"self"`
	Peers   []protocol.Peer  `json:"peers"`
	Network protocol.Network `json:"network"`
	Front   protocol.Front   `json:"front"`
	// CA signed the API servers' certificates. It is PEM.
	CA string `json:"authority"`
	// Kubeconfig may list and watch Services, EndpointSlices and Nodes, and StateFile keeps what it last showed.
	// These two are read only at the start.
	Kubeconfig string `json:"kubeconfig"`
	StateFile  string `json:"stateFile"`
}

// ConfigFor returns the Config of a host that is a candidate.
func ConfigFor(node *protocol.Node, kubeconfig, stateFile string) Config {
	front := *node.Front
	if front.Jump != nil {
		front.Jump = &protocol.Jump{Port: front.Jump.Port}
	}
	return Config{Self: node.Self, Peers: node.Peers, Network: node.Network, Front: front, CA: node.Authority, Kubeconfig: kubeconfig, StateFile: stateFile}
}

func (c Config) encode() []byte { return durable.Encode(configFormat, c) }

// Write replaces the file at path, unless it already says the same. A running gateway follows it.
func (c Config) Write(path string) error { return durable.Write(path, c.encode(), 0o600) }

func load(path string) (c Config, sum string, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return c, "", err
	}
	if err := durable.Decode(path, content, configFormat, &c); err != nil {
		return Config{}, "", err
	}
	if err := c.validate(); err != nil {
		return Config{}, "", fmt.Errorf("%s: %w", path, err)
	}
	return c, resident.Digest(content), nil
}

func (c Config) validate() error {
	var faults []error
	if len(c.Self.Addresses) == 0 {
		faults = append(faults, errors.New("self.addresses: the host needs one"))
	}
	if slices.ContainsFunc(c.Peers, func(p protocol.Peer) bool { return len(p.Addresses) == 0 }) {
		faults = append(faults, errors.New("peers: each needs an address"))
	}
	if floating := c.Front.Address; floating.IsValid() {
		if !c.Self.AddressLike(floating).IsValid() {
			faults = append(faults, fmt.Errorf("front.address: the host has no address of the same IP family as %s", floating))
		}
		if slices.ContainsFunc(append(c.Peers, c.Self), func(p protocol.Peer) bool { return p.AddressLike(floating).Addr() == floating }) {
			faults = append(faults, fmt.Errorf("front.address: %s is a host's own", floating))
		}
		if len(c.Front.Key) == 0 {
			faults = append(faults, errors.New("front.key: the election of a floating address needs one"))
		}
	}
	if c.Kubeconfig == "" || c.StateFile == "" {
		faults = append(faults, errors.New("kubeconfig and stateFile: both must name a file"))
	}
	return errors.Join(faults...)
}

func (c Config) yielding() bool {
	return slices.Contains(c.Front.Candidates, protocol.Candidate{Name: c.Self.Name, Yielding: true})
}

// addresses returns, in the family of like, those of the peers that fit.
func (c Config) addresses(like netip.Addr, fits func(protocol.Peer) bool) (all []netip.Addr) {
	for _, peer := range c.Peers {
		if address := peer.AddressLike(like); address.IsValid() && fits(peer) {
			all = append(all, address.Addr())
		}
	}
	return all
}
