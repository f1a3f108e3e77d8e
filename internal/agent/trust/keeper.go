// Package trust keeps a node's certificates current, and confirms that its API server admits those whom the plan says.
package trust

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Keeper looks after the certificates of one plan.
type Keeper struct {
	config  kubeconf.Config
	node    *protocol.Node
	manager hostos.Manager
	// signers are the CAs that every certificate should be from.
	signers []*x509.Certificate
	renewed chan struct{}
	// kubeletShows is the certificate that KubeletMustRestart saw last.
	kubeletShows *x509.Certificate
	// disagreement is why the manager's last certificates were not taken, and disagreed is when they came.
	disagreement error
	disagreed    time.Time
}

// NewKeeper touches nothing.
func NewKeeper(config kubeconf.Config, manager hostos.Manager) *Keeper {
	k := &Keeper{config: config, node: config.Node, manager: manager, renewed: make(chan struct{}, 1)}
	bundles := []string{k.node.Authority}
	if plane := k.node.ControlPlane; plane != nil {
		bundles = append(bundles, plane.EtcdAuthority, plane.FrontProxyAuthority)
	}
	for _, bundle := range bundles {
		if signer, err := pki.ParseCertificate(bundle); err == nil {
			k.signers = append(k.signers, signer)
		}
	}
	return k
}

// Obtain gets the certificates that no program can start without. With all of them there, it needs no manager.
func (k *Keeper) Obtain(ctx context.Context) error {
	return k.certify(ctx, k.isUseless)
}

// Renew replaces the certificates that are due, or not as the plan says. The programs run on with the old ones meanwhile.
func (k *Keeper) Renew(ctx context.Context) error {
	// A failure is retried within seconds, and each answer costs the manager signatures.
	if k.disagreement != nil && time.Since(k.disagreed) < min(k.Interval(), time.Minute) {
		return k.disagreement
	}
	return k.certify(ctx, func(identity protocol.Identity, certificate *x509.Certificate) bool {
		return k.isOutdated(identity, certificate, time.Now())
	})
}

// Interval is how often to call Renew.
func (k *Keeper) Interval() time.Duration {
	return min(max(k.node.Trust.Lifetime/30, time.Second), 10*time.Minute)
}

func (k *Keeper) isOutdated(identity protocol.Identity, certificate *x509.Certificate, now time.Time) bool {
	signer := k.signerOf(certificate)
	if signer == nil || !isFresh(certificate, now) {
		return true
	}
	// One that ends with its CA cannot be made longer.
	excess := pki.Lifetime(certificate) - k.node.Trust.LifetimeOf(identity)
	if excess > time.Second || excess < -time.Second && certificate.NotAfter.Before(signer.NotAfter) {
		return true
	}
	return identity == protocol.APIServer && !servesExactly(certificate, k.node.ControlPlane.ServingNames)
}

// signerOf returns nil for a certificate that is nil, or from none of the plan's signers.
func (k *Keeper) signerOf(certificate *x509.Certificate) *x509.Certificate {
	for _, signer := range k.signers {
		if certificate != nil && bytes.Equal(certificate.AuthorityKeyId, signer.SubjectKeyId) {
			return signer
		}
	}
	return nil
}

// certify has the manager sign each identity whose certificate wanted picks; that of a missing one is nil.
func (k *Keeper) certify(ctx context.Context, wanted func(protocol.Identity, *x509.Certificate) bool) error {
	request := protocol.CertificateRequest{Claim: k.node.Claim, PublicKeys: map[protocol.Identity]string{}}
	for _, identity := range protocol.Identities(k.node.Self.Group) {
		files := k.filesOf(identity)
		certificate, err := files.recover()
		if err != nil {
			return err
		}
		if wanted(identity, certificate) {
			// A renewal keeps the key, so that no program reads a pair that does not match. A new CA vouches only for new keys.
			if request.PublicKeys[identity], err = files.keyToSign(k.signerOf(certificate) != nil); err != nil {
				return err
			}
		}
	}
	if len(request.PublicKeys) > 0 {
		if err := k.sign(ctx, request); err != nil {
			return err
		}
	}
	if err := k.markRenewals(); err != nil || len(request.PublicKeys) == 0 {
		return err
	}
	return k.disagreement
}

func (k *Keeper) sign(ctx context.Context, request protocol.CertificateRequest) error {
	signed, err := k.manager.Sign(ctx, request)
	if err != nil {
		return fmt.Errorf("asking the manager for certificates: %w", err)
	}
	for identity := range request.PublicKeys {
		if certificate, _ := pki.ParseCertificate(signed[identity]); k.signerOf(certificate) == nil {
			return errors.New("the manager signs with another CA than this host's plan has; see the Cluster's condition CertificatesValid")
		} else if k.isUseless(identity, certificate) {
			return errOtherAddress
		}
	}
	k.disagreement, k.disagreed = nil, time.Now()
	for identity := range request.PublicKeys {
		offered, _ := pki.ParseCertificate(signed[identity])
		if why := k.whyKeep(identity, offered, time.Now()); why != nil {
			k.disagreement = why
		} else {
			err = errors.Join(err, k.filesOf(identity).install(signed[identity]))
		}
	}
	select {
	case k.renewed <- struct{}{}:
	default:
	}
	return err
}

// markRenewals has the local balancer's clients connect again. An API server checks a connection's certificate at each
// request, and Kubernetes' programs would keep one with an expired certificate for up to five minutes.
func (k *Keeper) markRenewals() error {
	sum := sha256.New()
	for _, identity := range protocol.Identities(k.node.Self.Group) {
		if identity != protocol.APIServer {
			content, _ := os.ReadFile(k.config.Certificate(identity))
			sum.Write(content)
		}
	}
	return durable.Write(k.config.Renewals(), fmt.Appendf(nil, "%x\n", sum.Sum(nil)), 0o600)
}

func servesExactly(certificate *x509.Certificate, names []string) bool {
	has := slices.Clone(certificate.DNSNames)
	for _, address := range certificate.IPAddresses {
		has = append(has, address.String())
	}
	wants := slices.Clone(names)
	for i, name := range wants {
		if address, err := netip.ParseAddr(name); err == nil {
			wants[i] = address.Unmap().String()
		}
	}
	slices.Sort(has)
	slices.Sort(wants)
	return slices.Equal(has, wants)
}
