package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ActionPrefix starts the routes that are not resources. They take and return JSON, and fail with a Kubernetes Status.
const ActionPrefix = "/muster/v1"

// Role is what a caller may do.
type Role string

// The roles.
const (
	// RoleAdmin may do everything but speak for a host.
	RoleAdmin Role = "admin"
	// RoleTenant has one namespace, and sees the hosts that it holds.
	RoleTenant Role = "tenant"
	// RoleViewer reads the site, or one namespace. It reads no Secret and gets no kubeconfig.
	RoleViewer Role = "viewer"
	// RoleAgent speaks for one host. A token of this role is a join token: it enrols a host and opens nothing else.
	RoleAgent Role = "agent"
)

// TokenRequest asks for a token.
// +kubebuilder:object:generate=false
type TokenRequest struct {
	// Role is agent by default.
	Role Role `json:"role,omitempty"`
	// Namespace is a tenant's, or the one that a viewer reads. It must have a Tenant, and the token ends with that.
	Namespace string `json:"namespace,omitempty"`
	// TTL is how long the token works; by default 24 hours for a join token, and 30 days for the others.
	TTL metav1.Duration `json:"ttl,omitzero"`
	// Host binds a join token to one host name, and to one use.
	Host string `json:"host,omitempty"`
	// Description says who or what the token is for.
	Description string `json:"description,omitempty"`
}

// Token describes a token. The manager keeps only the hash of its secret.
// +kubebuilder:object:generate=false
type Token struct {
	// Token is the secret text. Only the answer to a TokenRequest has it.
	Token string `json:"token,omitempty"`
	// ID names the token in lists and in the audit log.
	ID          string      `json:"id"`
	Role        Role        `json:"role"`
	Namespace   string      `json:"namespace,omitempty"`
	Host        string      `json:"host,omitempty"`
	Description string      `json:"description,omitempty"`
	CreatedBy   string      `json:"createdBy,omitempty"`
	Expires     metav1.Time `json:"expires"`
	// Suspended is true for a token that opens nothing until an administrator confirms it.
	Suspended bool `json:"suspended,omitempty"`
}

// LoginsPrefix, before a namespace, is the ID under which its suspended OIDC logins are listed and confirmed like a token.
const LoginsPrefix = "oidc:"

// Confirmation is an administrator's word that suspended tokens are still wanted.
// +kubebuilder:object:generate=false
type Confirmation struct {
	IDs []string `json:"ids,omitempty"`
	// All stands for all that a restore of the site has suspended.
	All bool `json:"all,omitempty"`
}

// CredentialRequest asks for a client's certificate for a tenant cluster.
// +kubebuilder:object:generate=false
type CredentialRequest struct {
	// PublicKey is PEM. The private key stays with the caller.
	PublicKey string `json:"publicKey"`
	// TTL is how long the certificate works; by default 24 hours.
	TTL metav1.Duration `json:"ttl,omitzero"`
	// User and Groups are who the cluster takes the holder for. Without either, that is its administrator.
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// Credential is what a kubeconfig needs besides the private key.
// +kubebuilder:object:generate=false
type Credential struct {
	Server      string `json:"server"`
	Authority   string `json:"authority"`
	Certificate string `json:"certificate"`
	// ID is what revokes a tenant cluster's credential.
	ID      string      `json:"id,omitempty"`
	Expires metav1.Time `json:"expires,omitzero"`
}

// CheckResult is the outcome of verifying that nothing in the store has two owners.
// +kubebuilder:object:generate=false
type CheckResult struct {
	Revision    uint64   `json:"revision"`
	Allocations int      `json:"allocations"`
	Hosts       int      `json:"hosts"`
	Ranges      int      `json:"ranges"`
	Conflicts   []string `json:"conflicts"`
}

// Severity is how a host check came out.
type Severity string

// The outcomes of a host check. CheckUnknown is that of one which could not be run.
const (
	CheckPassed  Severity = "ok"
	CheckWarning Severity = "warning"
	CheckFailed  Severity = "failed"
	CheckUnknown Severity = "unknown"
)

// Blocks reports whether the outcome keeps a host out of placements.
func (s Severity) Blocks() bool { return s == CheckFailed || s == CheckUnknown }

// HostCheck is one thing that could break a node.
// +kubebuilder:object:generate=false
type HostCheck struct {
	Name     string   `json:"name"`
	Severity Severity `json:"severity"`
	// Found is what the agent saw, and Fix what to do about it.
	Found string `json:"found,omitempty"`
	Fix   string `json:"fix,omitempty"`
}
