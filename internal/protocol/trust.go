package protocol

import "time"

// RefusalPort is where a control-plane host tells its API server, on 127.0.0.1, why a kubeconfig is refused.
const RefusalPort = 7446

// KubeconfigGroupPrefix and its ID make the group that only one kubeconfig has. Revoking it denies that group everything.
const KubeconfigGroupPrefix = "muster:kubeconfig:"

// Trust is how a node's certificates are issued, and whose it admits.
// In every bundle of CAs in a plan, the first is the one that signs.
type Trust struct {
	Lifetime time.Duration `json:"lifetime"`
	// Stage rises with each step of a rotation that changes a bundle. It never falls.
	Stage int64 `json:"stage,omitempty"`
	// FormerAuthority is a CA on its way out, whose clients are still admitted.
	FormerAuthority string `json:"formerAuthority,omitempty"`

	// The rest is only for control-plane hosts.

	// Retired are the CAs that the last rotation replaced, once their clients must be refused.
	Retired string `json:"retired,omitempty"`
	// Revoked are the IDs of kubeconfigs, the latest last. Revocations rises whenever one is added.
	Revoked     []string `json:"revoked,omitempty"`
	Revocations int64    `json:"revocations,omitempty"`
	// Cutoffs end the kubeconfigs whose IDs a restored site does not know.
	Cutoffs Cutoffs `json:"cutoffs,omitempty"`
	// Epoch names the site's last restore, if it has had one. It is no part of the plan's digest.
	Epoch string `json:"epoch,omitempty"`
	// Unlisted is in no plan. It is the part of Revoked and Cutoffs that the agent has kept from earlier plans.
	Unlisted Denials `json:"unlisted,omitzero"`
}

// LifetimeOf returns how long an identity's certificate lasts.
func (t Trust) LifetimeOf(identity Identity) time.Duration {
	if identity == APIServerKubeletClient {
		// An API server looks for a renewed one every five minutes, and keeps its connections to kubelets until then.
		return max(t.Lifetime, 20*time.Minute)
	}
	return t.Lifetime
}
