package protocol

import "github.com/muster/muster/api"

// EscrowPath takes an Escrow from a host that a restored site does not know. It needs only a certificate of the site.
const EscrowPath = api.ActionPrefix + "/agent/escrow"

const (
	// MaxEscrowBytes bounds Escrow.Sealed.
	MaxEscrowBytes = 32 << 20
	// EscrowPageBytes is as much of it as fits one Reply.
	EscrowPageBytes = 512 << 10
)

// Escrow is a cluster's records, sealed under the site's encryption key, which no host has. Its control-plane hosts keep it
// for a site that is restored from an older backup. It is no part of a plan, so a new one disturbs nothing that a host is doing.
type Escrow struct {
	EscrowStamp
	// Claim is the host's.
	Claim      string `json:"claim"`
	ClusterUID string `json:"clusterUID"`
	// Stage is Trust's.
	Stage  int64  `json:"stage,omitempty"`
	Sealed []byte `json:"sealed"`
}

// EscrowStamp says when an Escrow was sealed. The seal holds a copy, and only that is believed.
type EscrowStamp struct {
	// Epoch names the store, and Revision is that store's.
	Epoch    string `json:"epoch"`
	Revision uint64 `json:"revision"`
	// Generation is the Cluster's.
	Generation int64 `json:"generation"`
	// Key is the ID of the encryption key.
	Key string `json:"key,omitempty"`
}

// EscrowCall asks for a page of the host's Escrow.Sealed. A short one is the last.
type EscrowCall struct {
	Offset int `json:"offset"`
}
