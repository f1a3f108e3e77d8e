package auth

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestManagersCertificatesLastAsLongAsTheSite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site, err := parseAuthorities(&record.Site{Authority: pki.NewAuthority("muster", time.Now())})
		if err != nil {
			t.Fatal(err)
		}
		config := serving(nil, func() *authorities { return site })
		for month := range 120 {
			server, _ := config.GetCertificate(nil)
			peer, _ := peerCertificate(site.current)
			_, serverErr := server.Leaf.Verify(x509.VerifyOptions{Roots: site.alone, DNSName: protocol.ServerName})
			_, peerErr := peer.Leaf.Verify(x509.VerifyOptions{Roots: site.alone, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
			if serverErr != nil || peerErr != nil {
				t.Fatalf("in month %d: the manager as server %v, as peer %v", month, serverErr, peerErr)
			}
			time.Sleep(30 * 24 * time.Hour)
		}
	})
}
