package etcdkv

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/pki"
)

// PeerName is the server name that members ask each other for, whatever the address.
const PeerName = "store-peer.muster.invalid"

// peers is the mutual TLS between members. Its CA signs nothing else, so no agent's, tenant's or
// administrator's certificate passes.
type peers struct {
	authority pki.Pair
	files     transport.TLSInfo
	tls       *tls.Config
	client    *http.Client
	server    *http.Server
}

func peerURL(address string) string { return "https://" + address }

func addressOf(peerURLs []string) string {
	_, address, _ := strings.Cut(peerURLs[0], "://")
	return address
}

// openPeers issues the member's certificate anew at each start.
func openPeers(config Config) (*peers, error) {
	p := &peers{files: transport.TLSInfo{
		TrustedCAFile: filepath.Join(config.Dir, "peers.crt"), CertFile: filepath.Join(config.Dir, "peer.pem"),
		KeyFile: filepath.Join(config.Dir, "peer.pem"), ServerName: PeerName,
	}}
	var err error
	path := filepath.Join(config.Dir, "peers.key")
	if p.authority, err = loadAuthority(config, p.files.TrustedCAFile, path); err != nil {
		return nil, err
	}
	authority, trusted, err := signerAmong(p.authority)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", p.files.TrustedCAFile, path, err)
	}
	// It is made only at a start, so it is valid for as long as its CA, whatever the clock says then.
	since := authority.Certificate.NotBefore.Add(pki.Backdate)
	own, err := authority.Issue(pki.Profile{Name: "muster-store-peer", Client: true, Serves: []string{PeerName}, Lifetime: authority.Certificate.NotAfter.Sub(since)}, since)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(own.Certificate), []byte(own.Key))
	if err != nil {
		return nil, err
	}
	p.tls = &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, ServerName: PeerName,
		RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}
	p.client = &http.Client{Transport: &http.Transport{TLSClientConfig: p.tls, DisableKeepAlives: true}}
	return p, durable.Write(p.files.CertFile, []byte(own.Certificate+own.Key), 0o600)
}

// signerAmong returns the CA that has the key, and all that are trusted. There are two while an operator replaces one.
func signerAmong(bundle pki.Pair) (signer *pki.Authority, trusted *x509.CertPool, err error) {
	key, err := pki.ParseKey(bundle.Key)
	if err != nil {
		return nil, nil, fmt.Errorf("the key: %w", err)
	}
	trusted, err = x509.NewCertPool(), errors.New("no CA's certificate is for that key; add it, or put the earlier key back")
	for _, certificate := range pki.ParseBundle(bundle.Certificate) {
		trusted.AddCert(certificate)
		if certificate.IsCA && pki.Fingerprint(certificate) == pki.KeyFingerprint(key.Public()) {
			signer, err = pki.Pair{Certificate: pki.CertificatePEM(certificate), Key: bundle.Key}.Authority()
		}
	}
	return signer, trusted, err
}

// loadAuthority takes the invitation's CA, or else the directory's, or else makes one.
func loadAuthority(config Config, certificatePath, keyPath string) (pki.Pair, error) {
	var pair pki.Pair
	key, err := os.ReadFile(keyPath)
	switch {
	case config.Invitation != nil:
		pair = config.Invitation.Authority
	case errors.Is(err, fs.ErrNotExist):
		pair = pki.NewAuthority("muster-store", time.Now())
	default:
		certificate, unreadable := os.ReadFile(certificatePath)
		return pki.Pair{Certificate: string(certificate), Key: string(key)}, errors.Join(err, unreadable)
	}
	if err := durable.Write(certificatePath, []byte(pair.Certificate), 0o600); err != nil {
		return pair, err
	}
	return pair, durable.Write(keyPath, []byte(pair.Key), 0o600)
}

func (p *peers) serve(listener net.Listener, handler http.Handler) {
	p.server = &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	go func() { _ = p.server.Serve(tls.NewListener(impatientListener{listener}, p.tls)) }()
}

func (p *peers) close() {
	if p.server != nil {
		_ = p.server.Close()
	}
}

// impatientListener bounds each write. Raft's stream to a peer that lost power would otherwise block on a full
// socket, and keep that peer's next stream waiting, until TCP gives up.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return impatientConn{conn}, err
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(5 * time.Second))
	return c.Conn.Write(p)
}
