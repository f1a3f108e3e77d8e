//go:build linux

package linux

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/atomicfile"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// certify has the manager sign each identity whose certificate wanted picks; that of a missing one is nil.
// A key is kept across renewals, so that a program never reads a certificate and a key that do not match.
func certify(ctx context.Context, config kubeconf.Config, manager hostos.Manager, wanted func(protocol.Identity, *x509.Certificate) bool) error {
	request := protocol.CertificateRequest{Claim: config.Node.Claim, PublicKeys: map[protocol.Identity]string{}}
	for _, identity := range protocol.Identities(config.Node.Self.Group) {
		certificate, _ := pki.ParseCertificate(readLine(config.Certificate(identity)))
		key, err := pki.ParseKey(readLine(config.Key(identity)))
		if err != nil {
			certificate, key = nil, pki.NewKey()
			_ = os.Remove(config.Certificate(identity))
			if err := atomicfile.Write(config.Key(identity), []byte(key.PEM()), 0o600); err != nil {
				return err
			}
		}
		if wanted(identity, certificate) {
			request.PublicKeys[identity] = key.PublicPEM()
		}
	}
	if len(request.PublicKeys) == 0 {
		return nil
	}
	signed, err := manager.Sign(ctx, request)
	if err != nil {
		return fmt.Errorf("asking the manager for certificates: %w", err)
	}
	for identity := range request.PublicKeys {
		err = errors.Join(err, atomicfile.Write(config.Certificate(identity), []byte(signed[identity]), 0o600))
	}
	return err
}

// missing picks the certificates that no program can start without.
func missing(_ protocol.Identity, certificate *x509.Certificate) bool { return certificate == nil }

// outdated picks those that are due, or that lack a name. The programs run on with the old ones meanwhile.
func outdated(node *protocol.Node) func(protocol.Identity, *x509.Certificate) bool {
	return func(identity protocol.Identity, certificate *x509.Certificate) bool {
		if certificate == nil || pki.DueForRenewal(certificate, time.Now()) {
			return true
		}
		return identity == protocol.APIServer && !servesExactly(certificate, node.ControlPlane.ServingNames)
	}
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
