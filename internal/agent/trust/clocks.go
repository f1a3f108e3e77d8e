package trust

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func isValid(certificate *x509.Certificate, now time.Time) bool {
	return !now.Before(certificate.NotBefore) && !now.After(certificate.NotAfter)
}

func isFresh(certificate *x509.Certificate, now time.Time) bool {
	return isValid(certificate, now) && !pki.DueForRenewal(certificate, now)
}

// whyKeep returns nil if a certificate that has just been signed is to replace the host's. One that is not yet valid, or already due,
// shows that a clock is wrong, but not whose. It is taken only if the manager's clock calls for it too, and never in place of one that
// works where it would not. Otherwise every check would renew, drop the programs' connections and restart the kubelet.
func (k *Keeper) whyKeep(identity protocol.Identity, offered *x509.Certificate, now time.Time) error {
	held, _ := k.filesOf(identity).recover()
	signedAt := offered.NotBefore.Add(pki.Backdate)
	problem := protocol.ClockProblem(now.Sub(signedAt))
	if isFresh(offered, now) || problem == "" || k.isUseless(identity, held) {
		return nil
	}
	if k.isOutdated(identity, held, signedAt) && (isValid(offered, now) || !isValid(held, now)) {
		return nil
	}
	return fmt.Errorf("%s, so the host keeps the certificates that it has; correct the clock that is wrong, for instance with chrony", problem)
}
