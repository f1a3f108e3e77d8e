package trust

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// addressSigner signs for the address at which it knows the host.
type addressSigner struct {
	*signer
	address string
}

func (s *addressSigner) Sign(_ context.Context, request protocol.CertificateRequest) (protocol.Certificates, error) {
	s.calls++
	ca, _ := s.ca.Authority()
	public, _ := pki.ParsePublicKey(request.PublicKeys[protocol.Gateway])
	signed, err := ca.Sign(public, pki.Profile{Name: "gateway", Serves: []string{s.address}, Lifetime: s.lifetime}, time.Now())
	return protocol.Certificates{protocol.Gateway: signed}, err
}

func TestNoProgramStartsWithACertificateForAnOldAddress(t *testing.T) {
	s := &addressSigner{newSigner(t), "10.0.0.1"}
	obtainAt := func(address string) error {
		k := s.keeper()
		k.manager, k.node.Self.Addresses = s, []netip.Prefix{netip.MustParsePrefix(address + "/24")}
		return k.Obtain(t.Context())
	}
	if err := errors.Join(obtainAt("10.0.0.1"), obtainAt("10.0.0.1")); err != nil || s.calls != 1 {
		t.Fatalf("after %d requests: %v", s.calls, err)
	}
	if err := obtainAt("10.0.0.2"); !errors.Is(err, errOtherAddress) {
		t.Fatalf("with a manager that is behind: %v", err)
	}
	s.address = "10.0.0.2"
	if err := errors.Join(obtainAt("10.0.0.2"), s.held().VerifyHostname("10.0.0.2")); err != nil {
		t.Error(err)
	}
}
