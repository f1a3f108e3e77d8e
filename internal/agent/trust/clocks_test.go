package trust

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pki"
)

func TestACertificateThatIsNotYetValidReplacesNoneThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSigner(t)
		first := s.renew("none yet", 1)
		time.Sleep(41 * time.Minute)
		s.ahead = 5 * time.Hour
		k := s.keeper()
		if err := k.Renew(t.Context()); err == nil || !strings.Contains(err.Error(), "300 minutes behind the manager's") || !s.held().Equal(first) {
			t.Fatalf("the certificate is valid from %s, and the error is %v", s.held().NotBefore, err)
		}
		s.ahead = 0
		time.Sleep(time.Minute)
		if err := k.Renew(t.Context()); err != nil || s.held().Equal(first) {
			t.Errorf("it is not renewed once the clock is right: %v", err)
		}
	})
}

func TestACertificateThatIsNotYetValidIsRenewed(t *testing.T) {
	s := newSigner(t)
	s.ahead = pki.Year
	if err := s.keeper().Obtain(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.ahead = 0
	if held := s.renew("the manager's clock is corrected", 1); held.NotBefore.After(time.Now()) {
		t.Errorf("the certificate is valid from %s", held.NotBefore)
	}
}

func TestAHostWithAWrongClockRenewsByTheManagers(t *testing.T) {
	for _, ahead := range []time.Duration{-50 * time.Minute, -3 * pki.Year, 3 * pki.Year} {
		synctest.Test(t, func(t *testing.T) {
			s := newSigner(t)
			s.ahead = ahead
			k := s.keeper()
			if err := k.Obtain(t.Context()); err != nil {
				t.Fatal(err)
			}
			held, renewals := s.held(), 0
			// Two thirds of the lifetime pass once. The manager is asked about once a minute.
			for range 45 * 4 {
				time.Sleep(15 * time.Second)
				_ = k.Renew(t.Context())
				if now := s.held(); !now.Equal(held) {
					held, renewals = now, renewals+1
				}
			}
			if renewals != 1 || s.calls > 50 {
				t.Errorf("with the manager %s ahead, %d requests in 45 minutes made %d renewals", ahead, s.calls, renewals)
			}
		})
	}
}
