package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	jose "gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

const (
	helmPath     = "/usr/local/lib/muster/tools/helm"
	registryPath = "/usr/local/lib/muster/tools/docker-registry"

	outsideUser = "puller"
	// outsidePassword has what would break out of TOML, a URL or a shell.
	outsidePassword = `-p"a\s's: @/%41#$(w)ord`
)

var outsideLogin = base64.StdEncoding.EncodeToString([]byte(outsideUser + ":" + outsidePassword))

// outside is the world of the examples, on this machine's address in a lab. Hosts can resolve mirror.example and
// proxy.example. Only the proxy knows registry.example and id.example.
type outside struct {
	t         testing.TB
	address   string
	authority pki.Pair
	serving   pki.Pair
	client    *http.Client
	tokenKey  pki.Key

	mu      sync.Mutex
	proxied map[string]bool
}

func (o *outside) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func newOutside(l *lab, hosts ...string) *outside {
	own := netip.MustParseAddr(l.host("h1").Status.Address).As4()
	own[3] = 2
	o := &outside{
		t: l.t, address: netip.AddrFrom4(own).String(), authority: pki.NewAuthority("outside", time.Now()), tokenKey: pki.NewKey(), proxied: map[string]bool{},
	}
	authority, err := o.authority.Authority()
	o.must(err)
	o.serving, err = authority.Issue(pki.Profile{Name: "outside", Serves: []string{"mirror.example", "registry.example", "id.example", o.address}, Lifetime: time.Hour}, time.Now())
	o.must(err)
	o.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}}}
	o.startProxy(map[string]string{"registry.example:443": o.startRegistry(l.shell), "id.example:443": o.startIssuer()})
	for _, host := range hosts {
		l.on(host, "echo "+o.address+" mirror.example proxy.example >>/etc/hosts")
	}
	return o
}

func (o *outside) startRegistry(s shell) string {
	dir, address := o.t.TempDir(), o.address+":443"
	hash, err := bcrypt.GenerateFromPassword([]byte(outsidePassword), bcrypt.MinCost)
	o.must(err)
	for name, content := range map[string]string{
		"tls.crt": o.serving.Certificate, "tls.key": o.serving.Key, "htpasswd": outsideUser + ":" + string(hash) + "\n",
		"config.yaml": fmt.Sprintf(`{version: 0.1, storage: {filesystem: {rootdirectory: %[1]s/data}}, auth: {htpasswd: {realm: lab, path: %[1]s/htpasswd}},
			http: {addr: %[2]q, tls: {certificate: %[1]s/tls.crt, key: %[1]s/tls.key}}}`, dir, address),
	} {
		o.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	registry := s.command(o.t.Context(), registryPath, "serve", filepath.Join(dir, "config.yaml"))
	o.must(registry.Start())
	o.t.Cleanup(func() { _ = registry.Wait() })
	eventually(o.t, "the registry refuses strangers", func() error {
		response, err := o.client.Get("https://" + address + "/v2/")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			return fmt.Errorf("it answers %s", response.Status)
		}
		return nil
	})
	return address
}

func (o *outside) callRegistry(method, url, contentType string, body []byte) (location string) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	o.must(err)
	request.SetBasicAuth(outsideUser, outsidePassword)
	request.Header.Set("Content-Type", contentType)
	response, err := o.client.Do(request)
	o.must(err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		o.t.Fatalf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return response.Header.Get("Location")
}

// push stores an image that holds one of this machine's programs, with its libraries.
func (o *outside) push(s shell, repository, tag, program string) {
	path := testenv.Tool(o.t, program)
	files := map[string]string{"/bin/" + program: path}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(s.try("ldd", path).stdout, -1) {
		files[library] = library
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for inside, source := range files {
		content, err := os.ReadFile(source)
		o.must(err)
		o.must(archive.WriteHeader(&tar.Header{Name: inside[1:], Mode: 0o755, Size: int64(len(content))}))
		_, err = archive.Write(content)
		o.must(err)
	}
	o.must(archive.Close())

	base := "https://" + o.address + "/v2/" + repository
	upload := func(kind string, blob []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
		o.callRegistry(http.MethodPut, o.callRegistry(http.MethodPost, base+"/blobs/uploads/", "", nil)+"&digest="+digest, "application/octet-stream", blob)
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest, len(blob))
	}
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=/bin"]}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
		runtime.GOARCH, sha256.Sum256(layer.Bytes()))
	const kind = "application/vnd.oci.image.manifest.v1+json"
	o.callRegistry(http.MethodPut, base+"/manifests/"+tag, kind, fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		kind, upload("config.v1+json", config), upload("layer.v1.tar", layer.Bytes())))
}

func (o *outside) startIssuer() string {
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"issuer": "https://id.example", "jwks_uri": "https://id.example/keys"}`)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: o.tokenKey.Public(), Use: "sig"}}})
	})
	certificate, err := tls.X509KeyPair([]byte(o.serving.Certificate), []byte(o.serving.Key))
	o.must(err)
	issuer := httptest.NewUnstartedServer(mux)
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	issuer.StartTLS()
	o.t.Cleanup(issuer.Close)
	return issuer.Listener.Addr().String()
}

// token is an ID token of the developer ada.
func (o *outside) token(audience string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: o.tokenKey.PrivateKey}, nil)
	o.must(err)
	token, err := jwt.Signed(signer).Claims(struct {
		jwt.Claims
		Groups []string `json:"groups"`
	}{
		jwt.Claims{Issuer: "https://id.example", Subject: "ada", Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour))},
		[]string{"developers"},
	}).CompactSerialize()
	o.must(err)
	return token
}

// startProxy notes whatever it is asked for, and leads nowhere but to the given servers.
func (o *outside) startProxy(servers map[string]string) {
	listener, err := net.Listen("tcp", o.address+":3128")
	o.must(err)
	proxy := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.proxied[r.Host] = true
		o.mu.Unlock()
		if r.Header.Get("Proxy-Authorization") != "Basic "+outsideLogin || r.Method != http.MethodConnect || servers[r.Host] == "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", servers[r.Host])
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	})}
	go func() { _ = proxy.Serve(listener) }()
	o.t.Cleanup(func() { _ = proxy.Close() })
}

func (o *outside) askedOfProxy() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.proxied))
}
