package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

const issuerPath = "/usr/local/lib/muster/tools/issuer"

// issuer is a real OpenID Connect provider. ada is in the group sales, bob in support, and eve in none that counts.
type issuer struct {
	shell
	url, authority string
	// browser has each page's form filled in by the test.
	browser *http.Client
}

// startIssuer gives ID tokens that are due for renewal at once, so that every command renews its own.
func startIssuer(s shell, address string) issuer {
	ca := pki.NewAuthority("issuer", time.Now())
	signer := must(ca.Authority())
	pair := must(signer.Issue(pki.Profile{Name: "issuer", Serves: []string{address}, Lifetime: time.Hour}, time.Now()))
	listen := net.JoinHostPort(address, "9998")
	cmd := s.command(s.t.Context(), testenv.Tool(s.t, issuerPath), "-listen", listen, "-cert", s.save(pair.Certificate), "-key", s.save(pair.Key), "-lifetime", "20s",
		"ada=sales", "bob=support", "eve=guests")
	s.ok(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
	i := issuer{shell: s, url: "https://" + listen, authority: ca.Certificate, browser: &http.Client{
		Jar: must(cookiejar.New(nil)), Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: signer.Pool()}},
	}}
	eventually(s.t, "the issuer answers", func() error {
		response, err := i.browser.Get(i.url + "/.well-known/openid-configuration")
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
	return i
}

func (i issuer) visit(address string, form url.Values) (page string, at *url.URL) {
	i.t.Helper()
	request := must(http.NewRequestWithContext(i.t.Context(), http.MethodGet, address, nil))
	if form != nil {
		request = must(http.NewRequestWithContext(i.t.Context(), http.MethodPost, address, strings.NewReader(form.Encode())))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := i.browser.Do(request)
	i.ok(err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body))), response.Request.URL
}

// signIn runs a command line of `muster login` as a person, who opens the page that it names.
func (i issuer) signIn(person shell, name string, args ...string) result {
	i.t.Helper()
	var stdout strings.Builder
	cmd := person.command(i.t.Context(), musterPath, args...)
	cmd.Stdout = &stdout
	said := bufio.NewReader(must(cmd.StderrPipe()))
	i.ok(cmd.Start())
	first, _ := said.ReadString('\n')
	if page, err := url.Parse(regexp.MustCompile(regexp.QuoteMeta(i.url) + `\S+`).FindString(first)); err == nil && page.Query().Has("user_code") {
		i.visit(i.url+"/device/login", url.Values{"user_code": page.Query()["user_code"], "username": {name}, "password": {name}})
		i.visit(i.url+"/device/confirm?action=allowed", nil)
	} else if err == nil && page.Host != "" {
		// Another page on this machine cannot finish the sign-in.
		forged, _ := i.visit(page.Query().Get("redirect_uri")+"?code=x&state=y", nil)
		_, form := i.visit(page.String(), nil)
		back, _ := i.visit(i.url+"/login/username", url.Values{"id": form.Query()["authRequestID"], "username": {name}, "password": {name}})
		if !strings.Contains(forged, "not the sign-in") || !strings.Contains(back, "signed in") {
			i.t.Errorf("the browser is told %q and %q", forged, back)
		}
	}
	rest, _ := io.ReadAll(said)
	_ = cmd.Wait()
	return result{"muster " + strings.Join(args, " "), stdout.String(), first + string(rest), cmd.ProcessState.ExitCode()}
}

// newPerson has a home without any kubeconfig, and a PATH with muster but no browser.
func newPerson(t testing.TB) shell {
	s, bin := newShell(t), t.TempDir()
	s.ok(os.Symlink(musterPath, filepath.Join(bin, "muster")))
	return s.with("PATH=" + bin)
}

func signInToACluster(t testing.TB, c *longLived) {
	manager := must(url.Parse(c.managerURL()))
	toLab := must(net.Dial("udp", manager.Host))
	defer toLab.Close()
	provider := startIssuer(c.shell, toLab.LocalAddr().(*net.UDPAddr).IP.String())
	c.refused(c.tryMuster("login"), 1, "has no OIDC issuer")
	c.ok(os.WriteFile(c.disk("m1", "/etc/muster/issuer.crt"), []byte(provider.authority), 0o600))
	c.on("m1", fmt.Sprintf("printf 'MUSTER_OIDC_%%s\\n' ISSUER_URL=%s CLIENT_ID=muster CA_FILE=/etc/muster/issuer.crt TENANT_GROUP=sales=default NAMESPACE_VIEWER_GROUP=support=default >>/etc/muster/server.env", provider.url))
	c.muster("lab", "kill", "m1")
	c.muster("lab", "start", "m1")
	var invitation []string
	eventually(t, "the manager invites", func() error {
		invited := c.tryMuster("login", "--invite")
		invitation = strings.Fields(strings.TrimPrefix(invited.stdout, "muster"))
		return invited.err()
	})
	c.refused(c.tryMuster("login"), 2, "a manager's own file")
	c.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}}")

	ada, bob := newPerson(t), newPerson(t)
	c.refused(provider.signIn(ada, "ada", "login", manager.String()), 1, "a CA that is not known here")
	c.refused(provider.signIn(ada, "ada", "login", manager.String(), "--ca-fingerprint", strings.Repeat("0", 64)), 1, "another fingerprint")
	eventually(t, "ada is signed in", func() error { return provider.signIn(ada, "ada", invitation...).err() })
	c.refused(provider.signIn(newPerson(t), "eve", invitation...), 1, `none of the groups of "oidc:eve" has a role`)
	c.says(c.must(provider.signIn(bob, "bob", append(invitation, "--device")...)), "oidc:bob, viewer of default")

	inCluster := func(person shell) shell {
		config := person.muster("kubeconfig", "shop", "--exec")
		wantNone(t, config, "client-key", "client-certificate", "token:")
		return person.with("KUBECONFIG=" + person.save(config))
	}
	ada, bob = inCluster(ada), inCluster(bob)
	c.says(ada.kubectl("auth", "whoami"), "oidc:ada", "oidc:sales")
	bob.refused(bob.tryKubectl("get", "pods"), 1, `User "oidc:bob" cannot list`)
	ada.kubectl("create", "rolebinding", "support", "--clusterrole", "view", "--group", "oidc:support")
	eventually(t, "bob's group counts", func() error { return bob.tryKubectl("get", "pods").err() })
	bob.refused(bob.tryMuster("kubeconfig", "shop"), 1, "only for administrators and tenants")
	if listed := c.muster("kubeconfig", "shop", "--list"); strings.Count(listed, "oidc:support") != 2 {
		t.Errorf("bob has a certificate for printing the kubeconfig, and should have one for all his commands:\n%s", listed)
	}

	bob.muster("logout")
	bob.refused(bob.tryKubectl("get", "pods"), 1, "you are not signed in")
	c.muster("lab", "kill", "m1")
	ada.kubectl("get", "pods")
	c.muster("lab", "start", "m1")
}
