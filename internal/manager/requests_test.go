package manager_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func approved(t *testing.T, key crypto.Signer, user string, groups ...string) protocol.ApprovedRequest {
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: user, Organization: groups}, DNSNames: []string{"kubernetes.default"},
	}, key)
	if err != nil {
		t.Fatal(err)
	}
	return protocol.ApprovedRequest{
		UID: rand.Text(), Name: "request", Usages: []string{"client auth"}, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
	}
}

func TestWhichRequestsAreRefused(t *testing.T) {
	key := pki.NewKey().PrivateKey
	small, _ := rsa.GenerateKey(rand.Reader, 1024)
	weak, _ := ecdsa.GenerateKey(elliptic.P224(), rand.Reader)
	changed := func(change func(*protocol.ApprovedRequest)) protocol.ApprovedRequest {
		request := approved(t, key, "ann")
		change(&request)
		return request
	}
	for words, requests := range map[string][]protocol.ApprovedRequest{
		"is reserved": {
			approved(t, key, "system:node:h1"), approved(t, key, "System:kube-proxy"), approved(t, key, "muster:admin"), approved(t, key, "muster:steward:h1"),
			approved(t, key, "front-proxy-client"), approved(t, key, "kube-apiserver-kubelet-client"), approved(t, key, "kube-apiserver"),
			approved(t, key, "ann", "staff", "system:masters"), approved(t, key, "ann", "system:nodes"), approved(t, key, "ann", protocol.AdminsGroup),
			approved(t, key, "ann", protocol.KubeletClientGroup), approved(t, key, "ann", protocol.KubeconfigGroupPrefix+"x"), approved(t, key, "ann", protocol.IssuedGroup(1)),
		},
		"must have 1 to": {approved(t, key, ""), approved(t, key, strings.Repeat("a", 254))},
		"printable":      {approved(t, key, " system:admin"), approved(t, key, "ann", "a\x00b")},
		"the most is 32": {approved(t, key, "ann", strings.Split("abcdefghijklmnopqrstuvwxyz0123456", "")...)},
		"too weak":       {approved(t, small, "ann"), approved(t, weak, "ann")},
		"spec.usages": {
			changed(func(r *protocol.ApprovedRequest) { r.Usages = nil }),
			changed(func(r *protocol.ApprovedRequest) { r.Usages = append(r.Usages, "server auth") }),
			changed(func(r *protocol.ApprovedRequest) { r.Usages = append(r.Usages, "cert sign") }),
		},
		"at least 600":   {changed(func(r *protocol.ApprovedRequest) { r.Seconds = -1 })},
		"more than":      {changed(func(r *protocol.ApprovedRequest) { r.Request = make([]byte, protocol.MaxRequestBytes+1) })},
		"no CERTIFICATE": {changed(func(r *protocol.ApprovedRequest) { r.Request = []byte(pki.NewKey().PublicPEM()) })},
		"its own key": {changed(func(r *protocol.ApprovedRequest) {
			block, _ := pem.Decode(r.Request)
			block.Bytes[len(block.Bytes)-1]++
			r.Request = pem.EncodeToMemory(block)
		})},
	} {
		for i, request := range requests {
			if _, refusal := trust.ReadRequest(request); !strings.Contains(refusal, words) {
				t.Errorf("request %d that lacks %q gets %q", i, words, refusal)
			}
		}
	}
}

func TestAnApprovedRequestBecomesAKubeconfig(t *testing.T) {
	s := newTrustSite(t)
	allocation, _ := record.HolderOf(s.Records(), s.plane)
	send := func(host string, request protocol.ApprovedRequest) begun {
		request.Claim = allocation.ClaimOn(host).UID
		body, _ := json.Marshal(request)
		return visitWithKey(s.Site, keyHeldBy(s.Site, s.machines[host]).Pair).open("POST", protocol.RequestsPath, string(body))
	}
	sign := func(request protocol.ApprovedRequest) (*x509.Certificate, string) {
		var signed protocol.SignedRequest
		if s.Must(json.NewDecoder(send(allocation.Steward, request).Body).Decode(&signed)); signed.Certificate == "" {
			t.Fatalf("it answers %+v", signed)
		}
		certificate := pki.ParseBundle(signed.Certificate)[0]
		groups := slices.Sorted(slices.Values(certificate.Subject.Organization))
		return certificate, strings.TrimPrefix(groups[0], protocol.KubeconfigGroupPrefix)
	}
	request := approved(t, pki.NewKey().PrivateKey, "ann", "staff")
	request.Seconds = 1 << 30
	for _, claim := range allocation.Claims {
		if claim.Host != allocation.Steward && send(claim.Host, request).StatusCode != http.StatusForbidden {
			t.Errorf("%s, which is not the steward, may ask", claim.Host)
		}
	}

	first, id := sign(request)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(record.Authorities.Get(s.Records(), allocation.Name).Cluster.Certificate))
	if _, err := first.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil ||
		first.Subject.CommonName != "ann" || first.DNSNames != nil || first.IsCA || len(first.ExtKeyUsage) != 1 || time.Until(first.NotAfter) > pki.Year {
		t.Errorf("the certificate is for %s and %v until %s: %v", first.Subject, first.DNSNames, first.NotAfter, err)
	}
	revoked, err := s.RevokeKubeconfigs(t.Context(), "default", "shop", api.RevokeRequest{All: true, User: "ann"})
	if s.Must(err); len(revoked.Items) != 1 || revoked.Items[0].ID != id || revoked.Items[0].IssuedBy != "csr/request" {
		t.Errorf("revoking ann's kubeconfigs finds %+v", revoked.Items)
	}
	if again, sameID := sign(request); sameID != id || again.NotAfter.After(first.NotAfter) {
		t.Errorf("sent again, the revoked request becomes %s until %s", sameID, again.NotAfter)
	}

	for sent := 0; send(allocation.Steward, protocol.ApprovedRequest{}).StatusCode != http.StatusTooManyRequests; sent++ {
		if sent > 20*protocol.RequestsAtOnce {
			t.Fatal("there is no limit on the rate")
		}
	}
}
