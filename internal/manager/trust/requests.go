package trust

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base32"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

const (
	// requestIssuer begins IssuedBy of a certificate that was asked for inside the cluster.
	requestIssuer = "csr/"
	// maxRequested leaves the rest of maxKubeconfigs to `muster kubeconfig`.
	maxRequested = maxKubeconfigs / 2
	// shortestLife is the least that Kubernetes lets a request ask for.
	shortestLife = 10 * time.Minute
)

// programNames are those of Muster's client certificates that have neither reserved prefix.
var programNames = []string{"kube-apiserver", "kube-apiserver-kubelet-client", protocol.FrontProxyName}

// Request is a CertificateSigningRequest that may be signed. Nothing of it reaches the certificate but its user, groups and key.
type Request struct {
	name, user string
	groups     []string
	public     crypto.PublicKey
	lifetime   time.Duration
	// digest is the same whenever one object is sent.
	digest [sha256.Size]byte
}

// ReadRequest checks a steward's word. It returns why the request is refused, or "".
func ReadRequest(approved protocol.ApprovedRequest) (request Request, refusal string) {
	if len(approved.Request) > protocol.MaxRequestBytes {
		return request, fmt.Sprintf("spec.request has more than %d bytes; leave out its extensions", protocol.MaxRequestBytes)
	}
	block, _ := pem.Decode(approved.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return request, "spec.request is no CERTIFICATE REQUEST in PEM; make one with `openssl req -new`"
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return request, fmt.Sprintf("spec.request cannot be read: %.200v", err)
	}
	// The key's size comes first, since it decides how long the signature takes to check.
	if !isStrong(parsed.PublicKey) {
		return request, "its key is too weak or too large; use ECDSA with P-256 or more, Ed25519, or RSA with 2048 to 8192 bits"
	}
	if parsed.CheckSignature() != nil {
		return request, "it is not signed by its own key; make it again"
	}
	request = Request{
		name: fmt.Sprintf("%.100s", text.Line(approved.Name)), user: parsed.Subject.CommonName, public: parsed.PublicKey,
		groups:   slices.Compact(slices.Sorted(slices.Values(parsed.Subject.Organization))),
		lifetime: min(cmp.Or(time.Duration(approved.Seconds)*time.Second, pki.Year), pki.Year),
		digest:   sha256.Sum256(fmt.Appendf(nil, "%q %x", approved.UID, block.Bytes)),
	}
	return request, request.objection(approved.Usages)
}

func isStrong(public crypto.PublicKey) bool {
	switch key := public.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048 && key.N.BitLen() <= 8192
	case *ecdsa.PublicKey:
		return key.Params().BitSize >= 256
	case ed25519.PublicKey:
		return true
	}
	return false
}

func (r Request) objection(usages []string) string {
	const clientAuth = "client auth"
	switch allowed := []string{clientAuth, "digital signature", "key encipherment"}; {
	case !slices.Contains(usages, clientAuth) || slices.ContainsFunc(usages, func(usage string) bool { return !slices.Contains(allowed, usage) }):
		return "spec.usages must have client auth, and besides only digital signature and key encipherment"
	case r.lifetime < shortestLife:
		return fmt.Sprintf("spec.expirationSeconds must be at least %.0f", shortestLife.Seconds())
	case len(r.groups) > maxGroups:
		return fmt.Sprintf("its subject has %d groups (O), and the most is %d", len(r.groups), maxGroups)
	}
	for i, name := range append([]string{r.user}, r.groups...) {
		what, lower := "the group (O)", strings.ToLower(name)
		if i == 0 {
			what = "the user (CN)"
		}
		if strings.HasPrefix(lower, "system:") || strings.HasPrefix(lower, "muster:") || i == 0 && slices.Contains(programNames, lower) {
			return fmt.Sprintf("%s %.80q is reserved for the programs of Kubernetes and Muster. Choose another name, and bind a role to that", what, name)
		}
		if why := objection(name); why != "" {
			return fmt.Sprintf("%s %.80q %s", what, name, why)
		}
	}
	return ""
}

// Sign records the certificate as a kubeconfig, so that it is listed, revoked and waited for like one.
// A request that comes again gets its first ID and no later end, and so stays revoked if it was.
func (r Request) Sign(tx *store.Tx, allocation *record.Allocation) (signed protocol.SignedRequest, err error) {
	cluster := record.ClusterOf(tx, allocation)
	if cluster == nil || cluster.DeletionTimestamp != nil {
		return protocol.SignedRequest{Refusal: "the cluster is being deleted"}, nil
	}
	s, ok := subjectOf(tx, cluster)
	if !ok || record.Held(tx, cluster) {
		return signed, route.Errorf(http.StatusConflict, "the site was restored from a backup; have an administrator run `muster restore review`")
	}
	digest := sha256.Sum256(fmt.Append(r.digest[:], s.authorities.Rotation.Count))
	id := strings.ToLower(base32.StdEncoding.EncodeToString(digest[:])[:idLength])
	kubeconfig := s.newKubeconfig(id, r.user, r.groups, requestIssuer+r.name)
	if first := record.Kubeconfigs.Get(tx, store.KeyOf(kubeconfig)); first != nil {
		left := time.Until(first.Expires.Time) - time.Second
		if left <= 0 || first.IssuedBy != kubeconfig.IssuedBy || first.User != r.user || !slices.Equal(first.Groups, r.groups) {
			return protocol.SignedRequest{Refusal: "its certificate has expired; make another request"}, nil
		}
		signed.Certificate, err = s.sign(tx, kubeconfig, r.public, left)
		return signed, err
	}
	requested := slices.DeleteFunc(s.kubeconfigs(tx), func(k *record.Kubeconfig) bool { return !strings.HasPrefix(k.IssuedBy, requestIssuer) })
	if len(requested) >= maxRequested {
		return protocol.SignedRequest{Refusal: fmt.Sprintf("the cluster has %d certificates from requests, which is the most; each counts until an hour after it expires. "+
			"Ask for shorter ones with spec.expirationSeconds, and meanwhile use `muster kubeconfig %s`, to which you may add --user", maxRequested, s.argument())}, nil
	}
	if full := s.checkRoom(tx); full != nil {
		return protocol.SignedRequest{Refusal: full.Error()}, nil
	}
	if signed.Certificate, err = s.sign(tx, kubeconfig, r.public, r.lifetime); err != nil {
		return signed, err
	}
	return signed, record.Kubeconfigs.Put(tx, kubeconfig)
}
