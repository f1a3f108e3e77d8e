package protocol

import (
	"net/netip"

	"github.com/muster/muster/api"
)

// The routes that a jump host uses, with its host's certificate. Both are about the cluster that the host forwards for.
const (
	// JumpHostsPath lists ClusterHosts.
	JumpHostsPath = api.ActionPrefix + "/agent/jump/hosts"
	// JumpRebootPath takes a Reboot and answers Rebooted.
	JumpRebootPath = api.ActionPrefix + "/agent/jump/reboot"
)

// ClusterHost is what a jump host's users may know of one of their hosts.
type ClusterHost struct {
	Name    string     `json:"name"`
	Group   string     `json:"group"`
	Address netip.Addr `json:"address"`
	// State is Standby, Leaving, Connected or Disconnected.
	State string         `json:"state,omitempty"`
	Power api.PowerState `json:"power,omitempty"`
}

// Reboot asks for a host's power to be cycled.
type Reboot struct {
	Host string `json:"host"`
	// Key is the SHA-256 fingerprint of the SSH key that asked, as ssh-keygen prints it.
	Key string `json:"key"`
	// Force reboots the host even if the cluster loses its quorum by it.
	Force bool `json:"force,omitempty"`
}

// Rebooted answers a Reboot.
type Rebooted struct {
	// Pending means that the order stands, and the BMC has not finished it yet.
	Pending bool `json:"pending,omitempty"`
}
