package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"

	"github.com/muster/muster/internal/pki"
)

func (c *trustLab) signsRequests() {
	key := pki.NewKey()
	for name, group := range map[string]string{"carol": "staff", "root": "system:nodes"} {
		request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name, Organization: []string{group}}}, key.PrivateKey)
		c.ok(err)
		c.k.feed(fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s},
			spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], expirationSeconds: 3600, request: %s}}`,
			name, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})))).kubectl("create", "-f", "-")
	}
	c.k.kubectl("certificate", "approve", "carol", "root")
	says(c.t, `"system:nodes" is reserved`, func() result {
		return c.k.tryKubectl("get", "csr", "root", "-o", `jsonpath={.status.conditions[?(@.type=="Failed")].message}`)
	})
	c.k.kubectl("wait", "csr/carol", "--for", "jsonpath={.status.certificate}", "--timeout", "2m")
	certificate, err := base64.StdEncoding.DecodeString(c.k.kubectl("get", "csr", "carol", "-o", "jsonpath={.status.certificate}"))
	c.ok(err)
	carol := c.tenant("shop", "--user", "nobody")
	carol.kubectl("config", "set-credentials", "carol", "--embed-certs", "--client-certificate", c.save(string(certificate)), "--client-key", c.save(key.PEM()))
	carol.kubectl("config", "set-context", "--current", "--user", "carol")
	c.says(carol.kubectl("auth", "whoami"), "carol", "staff")
	c.says(c.muster("kubeconfig", "shop", "--list"), "csr/carol")
	c.muster("kubeconfig", "shop", "--revoke", "all", "--user", "carol")
	c.refused(carol.tryKubectl("auth", "whoami"), 1)
}
