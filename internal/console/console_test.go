package console

import (
	"bufio"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestOnlyItsOwnPageIsAnswered(t *testing.T) {
	console, _ := serve(t, Config{Manager: newMockManager(t, nil).client(t)})
	page := console.URL()
	root := strings.TrimSuffix(page, console.secret+"/")
	if !strings.HasPrefix(root, "http://127.0.0.1:") {
		t.Errorf("it listens on %s", root)
	}
	for _, c := range []struct {
		method, url, header, value string
		want                       int
	}{
		{"GET", page, "", "", 200},
		{"GET", page + "changes", "Sec-Fetch-Site", "same-origin", 200},
		{"GET", page, "Host", "localhost:9000", 200},
		{"GET", root, "", "", 403},
		{"GET", root + "changes", "", "", 403},
		{"GET", root + console.secret[1:] + "/changes", "", "", 403},
		{"GET", root + console.ticket[1:], "", "", 403},
		{"GET", console.OneTimeURL(), "", "", 303},
		{"GET", console.OneTimeURL(), "", "", 403},
		{"GET", page + "changes", "Host", "rebound.example", 403},
		{"GET", page + "changes", "Host", "localhost.rebound.example", 403},
		{"GET", page + "changes", "Origin", "http://127.0.0.1:1", 403},
		{"GET", page + "changes", "Sec-Fetch-Site", "same-site", 403},
		{"POST", page + "changes", "", "", 405},
		{"DELETE", page + "apis/muster.dev/v1/hosts/h1", "", "", 405},
		{"GET", page + "api/v1/namespaces/default/secrets", "", "", 404},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, c.url, nil)
		if c.header == "Host" {
			request.Host = c.value
		} else if c.header != "" {
			request.Header.Set(c.header, c.value)
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("%+v: got %s", c, response.Status)
		}
	}
}

// listener reads a console's stream as a page does.
type listener struct {
	t     *testing.T
	lines *bufio.Reader
	heard strings.Builder
	last  message
	keys  map[string]bool
}

func listenTo(t *testing.T, config Config) *listener {
	console, _ := serve(t, config)
	response, err := (&http.Client{Timeout: patience}).Get(console.URL() + "changes")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return &listener{t: t, lines: bufio.NewReader(response.Body), keys: map[string]bool{}}
}

func (l *listener) until(what string, met func() bool) {
	l.t.Helper()
	for !met() {
		line, err := l.lines.ReadString('\n')
		if err != nil {
			l.t.Fatalf("gave up waiting until %s: %v\n%s", what, err, l.heard.String())
		}
		data, isData := strings.CutPrefix(line, "data: ")
		if !isData {
			continue
		}
		l.heard.WriteString(data)
		l.last = message{}
		if err := json.Unmarshal([]byte(data), &l.last); err != nil {
			l.t.Fatal(err)
		}
		for kind, views := range l.last.Changes {
			for key, view := range views {
				l.keys[kind+" "+key] = string(view) != "null"
			}
		}
	}
}

func (l *listener) untilItHas(keys ...string) {
	l.t.Helper()
	l.until("it has "+strings.Join(keys, ", "), func() bool {
		return l.last.Loaded && !slices.ContainsFunc(keys, func(key string) bool { return !l.keys[key] })
	})
}

func (l *listener) neverHeard(words ...string) {
	l.t.Helper()
	for _, word := range words {
		if strings.Contains(l.heard.String(), word) {
			l.t.Errorf("the page was sent %q:\n%s", word, l.heard.String())
		}
	}
}

func TestEachCallerSeesItsOwnSite(t *testing.T) {
	const password = "open-sesame"
	s, ctx := managertest.NewSite(t), t.Context()
	s.AddHosts(3)
	s.CreateCluster("theirs", 1, 0)
	_, err := s.Clusters("shop").Create(ctx, &api.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "ours", Annotations: map[string]string{"note": password}}, Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}},
	}, metav1.CreateOptions{})
	s.Must(err)
	_, err = s.Secrets("shop").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "vault"}, StringData: map[string]string{"key": password}}, metav1.CreateOptions{})
	s.Must(err)
	_, err = s.Tenants().Create(ctx, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	s.Must(err)
	token, err := s.CreateToken(ctx, api.TokenRequest{Role: api.RoleTenant, Namespace: "shop"})
	s.Must(err)
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(s.First.Dir, "admin.kubeconfig"))
	s.Must(err)
	config = rest.AnonymousClientConfig(config)
	config.BearerToken = token.Token
	asTenant, err := client.New(config)
	s.Must(err)

	admin, narrowed, tenant := listenTo(t, Config{Manager: s.Client}), listenTo(t, Config{Manager: s.Client, Namespace: "shop"}), listenTo(t, Config{Manager: asTenant})
	_, err = s.Apps("shop").Create(ctx, &api.App{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: api.AppSpec{
		Cluster: "ours", Containers: []api.Container{{Name: "web", Image: "web", Env: []api.EnvVar{{Name: "PASSWORD", Value: password}}}},
	}}, metav1.CreateOptions{})
	s.Must(err)
	s.AwaitReason("theirs", api.ReasonReady)
	s.Eventually("ours has a host", func() error {
		if len(s.HostsOf("ours")) == 0 {
			return errors.New("it has none")
		}
		return nil
	})
	admin.untilItHas("hosts h1", "hosts h2", "hosts h3", "clusters default/theirs", "clusters shop/ours", "apps shop/web", "members m1", "backups default", "tenants shop")
	admin.until("it has a cluster's event", func() bool { return strings.Contains(admin.heard.String(), `"subject":"cluster ours"`) })
	admin.neverHeard(password, "vault", `"subject":"host`)
	for _, limited := range []*listener{narrowed, tenant} {
		limited.untilItHas("hosts "+s.HostsOf("ours")[0], "clusters shop/ours", "apps shop/web")
		limited.neverHeard(password, "vault", token.Token, "theirs", `"`+s.HostsOf("theirs")[0]+`"`)
	}
	tenant.untilItHas("tenants shop")
	tenant.neverHeard(`"members"`, `"pools"`, `"backups"`, `"templates"`, `"m1"`)
	if len(tenant.last.Forbidden) > 0 || tenant.last.Trouble != "" {
		t.Errorf("the tenant's page was told %+v", tenant.last)
	}

	s.Must(s.RevokeToken(ctx, token.ID))
	tenant.until("the revoked caller sees nothing", func() bool {
		return strings.Contains(tenant.last.Trouble, "credentials") && !tenant.keys["clusters shop/ours"]
	})
	s.StopManager()
	admin.until("the manager is missed", func() bool { return admin.last.Trouble != "" })
	s.StartManager()
	s.CreateCluster("later", 1, 0)
	admin.until("the page is live again", func() bool { return admin.last.Trouble == "" && admin.keys["clusters default/later"] })
}
