package bmc

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"

	"github.com/muster/muster/api"
)

const maxAnswerBytes = 4 << 20

// transport carries one login's requests. It uses no proxy, and lets no link or redirect lead away from the BMC.
type transport struct {
	target Target
	inner  *http.Transport
	// basic adds basic authentication to each request.
	basic bool
	// offeredBasic is whether the last answer said that the BMC takes it.
	offeredBasic bool
}

// tlsSuites adds RSA key exchange, which is all that some BMCs offer. Go still prefers the others.
func tlsSuites() []uint16 {
	suites := []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA}
	for _, suite := range tls.CipherSuites() {
		suites = append(suites, suite.ID)
	}
	return suites
}

func newTransport(target Target, basic bool) *transport {
	// VerifyConnection does the verifying, so that a refusal can name the fingerprint.
	config := &tls.Config{InsecureSkipVerify: true, VerifyConnection: target.verify, CipherSuites: tlsSuites()}
	return &transport{target: target, basic: basic, inner: &http.Transport{TLSClientConfig: config}}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.EqualFold(request.URL.Hostname(), t.target.Address.Host) || request.URL.Scheme != "https" && !t.target.Address.PlainHTTP {
		return nil, failure(api.ReasonBMCFailed, "points to another server or to plain HTTP, where Muster sends no password; put the right one in spec.bmc.address")
	}
	request = request.Clone(request.Context())
	// gofish would close the connection, and a BMC takes long over each handshake.
	request.Close = false
	if t.basic {
		request.SetBasicAuth(t.target.Username, t.target.Password)
	}
	response, err := t.inner.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.offeredBasic = strings.Contains(strings.ToLower(strings.Join(response.Header.Values("WWW-Authenticate"), " ")), "basic")
	response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	return response, nil
}

func (t Target) verify(connection tls.ConnectionState) error {
	leaf := connection.PeerCertificates[0]
	fingerprint := fmt.Sprintf("sha256:%x", sha256.Sum256(leaf.Raw))
	switch {
	case t.Insecure, strings.EqualFold(t.Fingerprint, fingerprint):
		return nil
	case t.Fingerprint != "":
		return failure(api.ReasonBMCUntrusted, "shows a certificate other than the pinned one; if it was renewed, set spec.bmc.tls.fingerprint to %s", fingerprint)
	}
	options := x509.VerifyOptions{DNSName: t.Address.Host, Intermediates: x509.NewCertPool()}
	for _, certificate := range connection.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if t.CA != "" {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM([]byte(t.CA))
	}
	if _, err := leaf.Verify(options); err != nil {
		return failure(api.ReasonBMCUntrusted, "shows a certificate that is self-signed, expired, for another name or from an unknown CA; to trust it, set spec.bmc.tls.fingerprint to %s", fingerprint)
	}
	return nil
}
