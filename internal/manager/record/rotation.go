package record

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// RotationStep is how far the replacement of a cluster's CAs has come; empty when none is under way.
type RotationStep string

// The steps, in order.
const (
	// Reissuing hosts trust both CAs, and get certificates of the new one. Bridges make those good for running programs too.
	Reissuing RotationStep = "Reissuing"
	// Accepting API servers come to accept the new keys for tokens and for Secrets, and Switching ones to use them.
	Accepting RotationStep = "Accepting"
	Switching RotationStep = "Switching"
	// Restarting programs come to trust only the new CA's servers. Clients of the old one are still admitted.
	// Kubelets and controller managers forget their tokens as they do, and get new ones.
	Restarting RotationStep = "Restarting"
	// Rewriting lasts until neither a Secret nor a pod needs the old keys. Dropping API servers then cease to accept them.
	Rewriting RotationStep = "Rewriting"
	Dropping  RotationStep = "Dropping"
	// Lingering lets the old CA's kubeconfigs run out.
	Lingering RotationStep = "Lingering"
	// Retiring hosts cease to admit the old CA's clients.
	Retiring RotationStep = "Retiring"
)

// Rotation is what a cluster keeps of its former CAs. Their keys are dropped as a rotation begins.
type Rotation struct {
	// Count is how many rotations have begun.
	Count int64        `json:"count,omitempty"`
	Step  RotationStep `json:"step,omitempty"`
	// Stage is protocol.Trust's.
	Stage int64 `json:"stage,omitempty"`
	// EndKubeconfigs skips Lingering.
	EndKubeconfigs bool `json:"endKubeconfigs,omitempty"`
	// Keys is set if the rotation has the steps that replace the keys for tokens and for Secrets. Those begun in format 1 have not.
	Keys bool `json:"keys,omitempty"`
	// JumpHostKey is set if it has replaced that key.
	JumpHostKey bool `json:"jumpHostKey,omitempty"`
	// Restarted is when Restarting ended, if there are Keys.
	Restarted time.Time `json:"restarted,omitzero"`
	// FormerCluster, FormerEtcd and FormerFrontProxy are the certificates that the last rotation replaced.
	FormerCluster    string `json:"formerCluster,omitempty"`
	FormerEtcd       string `json:"formerEtcd,omitempty"`
	FormerFrontProxy string `json:"formerFrontProxy,omitempty"`
	// Bridges holds, by the fingerprint of a present CA, the chain that leads to it from former ones.
	Bridges map[string]string `json:"bridges,omitempty"`
}

// TrustsFormer reports whether servers of the former CAs are still trusted.
func (r Rotation) TrustsFormer() bool {
	return r.Step == Reissuing || r.Step == Accepting || r.Step == Switching
}

// AdmitsFormer reports whether clients of the former CAs are still admitted.
func (r Rotation) AdmitsFormer() bool { return r.Step != "" && r.Step != Retiring }

// Chain returns what follows each certificate that a CA signs.
func (r Rotation) Chain(signer *pki.Authority, now time.Time) (chain string) {
	for _, bridge := range pki.ParseBundle(r.Bridges[pki.Fingerprint(signer.Certificate)]) {
		if now.After(bridge.NotAfter) {
			break
		}
		chain += pki.CertificatePEM(bridge)
	}
	return chain
}

// Kubeconfigs are named after their ID, and have their cluster's UID for a namespace.
var Kubeconfigs = declare[Kubeconfig](store.Kind{Name: "kubeconfigs"})

// Kubeconfig is one that was issued. ClusterAuthorities say whether it is revoked.
type Kubeconfig struct {
	metav1.ObjectMeta `json:"metadata"`

	User     string      `json:"user"`
	Groups   []string    `json:"groups,omitempty"`
	IssuedBy string      `json:"issuedBy"`
	Expires  metav1.Time `json:"expires"`
	// Rotations is the cluster's Rotation.Count when it was issued.
	Rotations int64 `json:"rotations,omitempty"`
}
