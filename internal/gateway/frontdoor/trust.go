package frontdoor

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

var errForeign = errors.New("it is not a manager of this site")

// trust keeps the door to one site. The door sends no secret, and its clients verify the manager for themselves;
// what is at stake is only where their connections go.
type trust struct {
	log *slog.Logger

	mu    sync.Mutex
	roots *x509.CertPool
}

func (t *trust) tlsConfig() *tls.Config {
	// The usual verification needs the CA, which may not be known yet.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: t.verify}
}

func (t *trust) verify(connection tls.ConnectionState) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	chain, roots := connection.PeerCertificates, t.roots
	if roots == nil {
		roots = x509.NewCertPool()
		roots.AddCert(chain[len(chain)-1])
	}
	if err := pki.VerifyServer(chain, roots, protocol.ServerName); err != nil {
		return fmt.Errorf("%w (%w); check --server and --ca-file, and restart the gateway if the site was made anew", errForeign, err)
	}
	if t.roots == nil {
		t.roots = roots
		t.log.Info("trusting the CA of the first manager to answer", "fingerprint", pki.Fingerprint(chain[len(chain)-1]))
	}
	return nil
}
