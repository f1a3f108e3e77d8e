package kubeconf

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/muster/muster/internal/protocol"
)

// Refusals is where an API server asks about a revoked kubeconfig.
var Refusals = netip.AddrPortFrom(LocalAPI.Addr(), protocol.RefusalPort)

// Renewals returns the path of a file that changes whenever the certificates of the local balancer's clients do.
func (h Host) Renewals() string { return h.pki("renewals") }

// clientCA is apart from CA because programs follow changes to it while they run,
// and read the CA of servers only as they start.
func (h Host) clientCA() string { return h.pki("client-ca.crt") }

func (h Host) authorization() string { return h.Conf("authorization.json") }

// addTrustFiles adds the files that say who is admitted. None of them needs a restart.
func (c Config) addTrustFiles(files map[string][]byte) {
	files[c.clientCA()] = []byte(c.Node.Authority + c.Node.Trust.FormerAuthority)
	if c.Node.ControlPlane == nil {
		return
	}
	const name = "refusals"
	files[c.Kubeconfig(name)] = encode(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: "https://" + Refusals.String(), CertificateAuthority: c.CA()}}},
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
`, apiVersion, denyRevoked(c.Node.Trust.Denials(), c.Kubeconfig(name)))
}

// idsPerAuthorizer keeps an expression under the 100,000 characters that an API server takes.
const idsPerAuthorizer = 2000

// denyRevoked returns authorizers to go before RBAC, which can only allow. They match revoked kubeconfigs alone,
// and deny them even if their webhook does not answer.
func denyRevoked(denials protocol.Denials, kubeconfig string) (authorizers string) {
	var matches []string
	for ids := range slices.Chunk(denials.Revoked, idsPerAuthorizer) {
		groups := make([]string, len(ids))
		for i, id := range ids {
			groups[i] = strconv.Quote(protocol.KubeconfigGroupPrefix + id)
		}
		matches = append(matches, fmt.Sprintf("request.groups.exists(g, g.startsWith(%q) && g in [%s])", protocol.KubeconfigGroupPrefix, strings.Join(groups, ",")))
	}
	if len(denials.Cutoffs) > 0 {
		matches = append(matches, matchCutoffs(denials.Cutoffs))
	}
	for i, match := range matches {
		name := "revoked"
		if i > 0 {
			name += "-" + strconv.Itoa(i+1)
		}
		expression, _ := json.Marshal("has(request.groups) && " + match)
		authorizers += fmt.Sprintf(`{"type": "Webhook", "name": %q, "webhook": {
    "timeout": "3s", "authorizedTTL": "1s", "unauthorizedTTL": "30s", "failurePolicy": "Deny",
    "subjectAccessReviewVersion": "v1", "matchConditionSubjectAccessReviewVersion": "v1",
    "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": %q},
    "matchConditions": [{"expression": %s}]
  }}, `, name, kubeconfig, expression)
	}
	return authorizers
}

func matchCutoffs(cutoffs protocol.Cutoffs) string {
	var tooOld []string
	for _, user := range slices.Sorted(maps.Keys(cutoffs)) {
		term := fmt.Sprintf("!request.groups.exists(g, g.startsWith(%q) && g >= %q)", protocol.IssuedGroupPrefix, protocol.IssuedGroup(cutoffs[user]))
		if user != protocol.EveryUser {
			term = fmt.Sprintf("has(request.user) && request.user == %q && %s", user, term)
		}
		tooOld = append(tooOld, term)
	}
	return fmt.Sprintf("request.groups.exists(g, g.startsWith(%q)) && (%s)", protocol.KubeconfigGroupPrefix, strings.Join(tooOld, " || "))
}

// SecretPrefix begins every Secret in etcd.
const SecretPrefix = "k8s:enc:secretbox:v1:" + secretKeyName + ":"

// secretKeyName is that of every key. An API server tries each provider whose prefix matches, and so a Secret
// can be read with its key alone, in whichever cluster it turns up.
const secretKeyName = "key1"

// Encryption returns the configuration with which an API server encrypts Secrets with the first key, and decrypts them with any.
func Encryption(keys ...[]byte) []byte {
	providers := make([]string, len(keys))
	for i, key := range keys {
		providers[i] = fmt.Sprintf(`{"secretbox": {"keys": [{"name": %q, "secret": %q}]}}`, secretKeyName, base64.StdEncoding.EncodeToString(key))
	}
	return fmt.Appendf(nil, `{
  "apiVersion": "apiserver.config.k8s.io/v1",
  "kind": "EncryptionConfiguration",
  "resources": [{"resources": ["secrets"], "providers": [%s]}]
}
`, strings.Join(providers, ", "))
}
