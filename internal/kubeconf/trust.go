package kubeconf

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"strconv"

	"k8s.io/apimachinery/pkg/util/version"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/muster/muster/internal/protocol"
)

// Refusals is where an API server asks about a revoked kubeconfig.
var Refusals = netip.AddrPortFrom(LocalAPI.Addr(), protocol.RefusalPort)

// Renewals returns the path of a file that changes whenever the certificates of the local balancer's clients do.
func (h Host) Renewals() string { return h.pki("renewals") }

// clientAuthority is apart from Authority because programs follow changes to it while they run,
// and read the authority of servers only as they start.
func (h Host) clientAuthority() string { return h.pki("client-ca.crt") }

func (h Host) authorization() string { return h.Conf("authorization.json") }

// addTrustFiles adds the files that say who is admitted. None of them needs a restart.
func (c Config) addTrustFiles(files map[string][]byte) {
	files[c.clientAuthority()] = []byte(c.Node.Authority + c.Node.Trust.FormerAuthority)
	if c.Node.ControlPlane == nil {
		return
	}
	const name = "refusals"
	files[c.Kubeconfig(name)] = encode(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: "https://" + Refusals.String(), CertificateAuthority: c.Authority()}}},
		Contexts: []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name}}},
	})
	apiVersion := "v1"
	if release, err := version.ParseGeneric(c.Node.Release.Version); err == nil && release.LessThan(version.MajorMinor(1, 32)) {
		apiVersion = "v1beta1"
	}
	files[c.authorization()] = fmt.Appendf(nil, `{
  "apiVersion": "apiserver.config.k8s.io/%s",
  "kind": "AuthorizationConfiguration",
  "authorizers": [%s{"type": "Node", "name": "node"}, {"type": "RBAC", "name": "rbac"}]
}
`, apiVersion, denyRevoked(c.Node.Trust.Revoked, c.Kubeconfig(name)))
}

// denyRevoked returns an authorizer to go before RBAC, which can only allow. It matches revoked kubeconfigs alone,
// and denies them even if its webhook does not answer.
func denyRevoked(ids []string, kubeconfig string) string {
	if len(ids) == 0 {
		return ""
	}
	groups := make([]byte, 0, 32*len(ids))
	for _, id := range ids {
		groups = append(strconv.AppendQuote(groups, protocol.KubeconfigGroupPrefix+id), ',')
	}
	match := fmt.Sprintf("has(request.groups) && request.groups.exists(g, g.startsWith(%q) && g in [%s])", protocol.KubeconfigGroupPrefix, groups[:len(groups)-1])
	return fmt.Sprintf(`{"type": "Webhook", "name": "revoked", "webhook": {
    "timeout": "3s", "authorizedTTL": "1s", "unauthorizedTTL": "30s", "failurePolicy": "Deny",
    "subjectAccessReviewVersion": "v1", "matchConditionSubjectAccessReviewVersion": "v1",
    "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": %q},
    "matchConditions": [{"expression": %q}]
  }}, `, kubeconfig, match)
}

// Encryption returns the configuration with which an API server encrypts Secrets.
func Encryption(key []byte) []byte {
	return fmt.Appendf(nil, `{
  "apiVersion": "apiserver.config.k8s.io/v1",
  "kind": "EncryptionConfiguration",
  "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [{"name": "key1", "secret": %q}]}}]}]
}
`, base64.StdEncoding.EncodeToString(key))
}
