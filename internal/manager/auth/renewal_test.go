package auth

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestManagersAndAgentsCertificatesLastAsLongAsTheSite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, err := pki.NewAuthority("muster", time.Now()).Authority()
		if err != nil {
			t.Fatal(err)
		}
		site := &Site{authority: authority}
		serving, calling := site.TLSConfig(nil), site.PeerTLS()
		agent, _ := site.AgentCertificate("h1", pki.NewKey().Public())
		client := x509.VerifyOptions{Roots: authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
		for month := range 120 {
			server, _ := serving.GetCertificate(nil)
			peer, _ := calling.GetClientCertificate(nil)
			_, serverErr := server.Leaf.Verify(x509.VerifyOptions{Roots: authority.Pool(), DNSName: protocol.ServerName})
			_, peerErr := peer.Leaf.Verify(client)
			_, agentErr := pki.ParseBundle(agent)[0].Verify(client)
			if serverErr != nil || peerErr != nil || agentErr != nil {
				t.Fatalf("in month %d: the manager as server %v, as peer %v; the agent %v", month, serverErr, peerErr, agentErr)
			}
			time.Sleep(30 * 24 * time.Hour)
		}
	})
}
