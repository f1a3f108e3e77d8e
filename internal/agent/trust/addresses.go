package trust

import (
	"crypto/x509"
	"errors"
	"net/netip"
	"slices"

	"github.com/muster/muster/internal/protocol"
)

// isUseless is true of a certificate that is missing, or that serves at other addresses than the host has been given since.
func (k *Keeper) isUseless(_ protocol.Identity, certificate *x509.Certificate) bool {
	if certificate == nil {
		return true
	}
	return len(certificate.IPAddresses) > 0 && slices.ContainsFunc(k.node.Self.Addresses, func(own netip.Prefix) bool {
		return certificate.VerifyHostname(own.Addr().String()) != nil
	})
}

var errOtherAddress = errors.New("the manager signs for another address than this host's plan has")
