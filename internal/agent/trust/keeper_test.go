package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// signer is a manager, and the plan that it gives one gateway.
type signer struct {
	hostos.Manager
	t        *testing.T
	dir      string
	ca       pki.Pair
	lifetime time.Duration
	// ahead is how far the manager's clock is ahead of the host's.
	ahead time.Duration
	down  bool
	calls int
}

func newSigner(t *testing.T) *signer {
	return &signer{t: t, dir: t.TempDir(), ca: pki.NewAuthority("first", time.Now()), lifetime: time.Hour}
}

func (s *signer) Sign(_ context.Context, request protocol.CertificateRequest) (protocol.Certificates, error) {
	if s.down {
		return nil, errors.New("down")
	}
	s.calls++
	ca, _ := s.ca.Authority()
	public, _ := pki.ParsePublicKey(request.PublicKeys[protocol.Gateway])
	signed, err := ca.Sign(public, pki.Profile{Name: "gateway", Client: true, Lifetime: s.lifetime}, time.Now().Add(s.ahead))
	return protocol.Certificates{protocol.Gateway: signed}, err
}

func (s *signer) keeper() *Keeper {
	return NewKeeper(kubeconf.Config{Host: kubeconf.Host{Dir: s.dir}, Node: &protocol.Node{
		Self: protocol.Peer{Group: api.GatewaysGroup}, Authority: s.ca.Certificate, Trust: protocol.Trust{Lifetime: s.lifetime},
	}}, s)
}

// held fails unless the certificate and the key on disk match.
func (s *signer) held() *x509.Certificate {
	s.t.Helper()
	files := s.keeper().filesOf(protocol.Gateway)
	pair, err := tls.LoadX509KeyPair(files.certificate, files.key)
	if err != nil {
		s.t.Fatal(err)
	}
	return pair.Leaf
}

func (s *signer) renew(title string, wantCalls int) *x509.Certificate {
	s.t.Helper()
	s.calls = 0
	for range 2 {
		if err := s.keeper().Renew(s.t.Context()); err != nil {
			s.t.Fatalf("%s: %v", title, err)
		}
	}
	if s.calls != wantCalls {
		s.t.Errorf("%s: the manager was asked %d times, want %d", title, s.calls, wantCalls)
	}
	return s.held()
}

func TestCertificatesAreRenewedWhenDueOrNotAsPlanned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSigner(t)
		first := s.renew("none yet", 1)
		time.Sleep(39 * time.Minute)
		s.renew("not due", 0)
		time.Sleep(2 * time.Minute)
		s.renew("due", 1)
		s.lifetime = time.Minute
		s.renew("a shorter lifetime", 1)
		s.lifetime = 20 * pki.Year
		if renewed := s.renew("a lifetime that the CA cuts short", 1); pki.Fingerprint(renewed) != pki.Fingerprint(first) {
			t.Error("a renewal changed the key")
		}
		s.ca = pki.NewAuthority("second", time.Now())
		if reissued := s.renew("a new CA", 1); pki.Fingerprint(reissued) == pki.Fingerprint(first) {
			t.Error("the new CA vouches for the old key")
		}
	})
}

func TestAChangeOfKeyMayBeCutOffAnywhere(t *testing.T) {
	s := newSigner(t)
	first := s.renew("none yet", 1)
	s.ca, s.down = pki.NewAuthority("second", time.Now()), true
	k := s.keeper()
	if k.Renew(t.Context()) == nil || k.Obtain(t.Context()) != nil || !s.held().Equal(first) {
		t.Fatal("without a manager, the old pair must stay and be enough")
	}

	files := k.filesOf(protocol.Gateway)
	next, _ := files.keyToSign(false)
	s.down = false
	signed, _ := s.Sign(t.Context(), protocol.CertificateRequest{PublicKeys: map[protocol.Identity]string{protocol.Gateway: next}})
	if err := os.WriteFile(files.certificate, []byte(signed[protocol.Gateway]), 0o600); err != nil {
		t.Fatal(err)
	}
	s.down = true
	if err := k.Obtain(t.Context()); err != nil || s.held().Issuer.CommonName != "second" {
		t.Errorf("after a crash between the certificate and the key: %v", err)
	}
}

func TestCertificatesOfAnotherCAThanThePlansAreNotTaken(t *testing.T) {
	s := newSigner(t)
	first := s.renew("none yet", 1)
	s.lifetime = time.Minute
	k := s.keeper()
	s.ca = pki.NewAuthority("from an old backup", time.Now())
	if k.Renew(t.Context()) == nil || !s.held().Equal(first) {
		t.Error("the host took a certificate that its cluster would refuse")
	}
}

func TestKubeletsRestartOneAtATimeAndBeforeExpiry(t *testing.T) {
	node := &protocol.Node{Peers: []protocol.Peer{{Name: "a"}, {Name: "b"}, {Name: "c"}}, Trust: protocol.Trust{Lifetime: pki.Year}}
	start := time.Unix(1_800_000_000, 0)
	shown := &x509.Certificate{NotAfter: start.Add(pki.Year / 3)}
	whoMay := func(now time.Time) (names string) {
		for _, node.Self = range node.Peers {
			if inWindow(node, node.Peers, shown, now) {
				names += node.Self.Name
			}
		}
		return names
	}
	if got := whoMay(start) + " " + whoMay(start.Add(maxWindow)) + " " + whoMay(start.Add(2*maxWindow)); got != "a b c" {
		t.Errorf("the order is %q", got)
	}
	if got := whoMay(shown.NotAfter.Add(-time.Hour)); got != "abc" {
		t.Errorf("an hour before expiry, only %q may restart", got)
	}
}
