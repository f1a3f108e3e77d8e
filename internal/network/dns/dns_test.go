package dns

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var lists = map[string]string{
	"namespaces": `"kind": "NamespaceList", "apiVersion": "v1", "items": [{"metadata": {"name": "default"}}]`,
	"services": `"kind": "ServiceList", "apiVersion": "v1", "items": [
		{"metadata": {"name": "kubernetes", "namespace": "default"}, "spec": {"clusterIP": "fd96::1", "clusterIPs": ["fd96::1"], "ports": [{"port": 443}]}},
		{"metadata": {"name": "web", "namespace": "default"}, "spec": {"clusterIP": "10.96.0.7", "clusterIPs": ["10.96.0.7"], "ports": [{"port": 80}]}}]`,
	"endpointslices": `"kind": "EndpointSliceList", "apiVersion": "discovery.k8s.io/v1", "items": []`,
}

// fakeAPI serves lists, after refusing the first requests as a cluster does whose roles are not bound yet.
func fakeAPI(t *testing.T) (kubeconfig string) {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case requests.Add(1) <= 2:
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case r.URL.Query().Has("watch"):
			<-t.Context().Done()
		default:
			fmt.Fprintf(w, `{"metadata": {"resourceVersion": "1"}, %s}`, lists[path.Base(r.URL.Path)])
		}
	}))
	t.Cleanup(api.Close)
	return write(t, "a kubeconfig", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "`+api.URL+`"}}]}`)
}

// siteResolver answers every question with one text.
func siteResolver(t *testing.T) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetReply(query)
			record, _ := dns.NewRR(query.Question[0].Name + " TXT site")
			reply.Answer = []dns.RR{record}
			_ = w.WriteMsg(reply)
		}))
	}()
	return conn.LocalAddr().String()
}

func write(t *testing.T, name, content string) string {
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestResolver(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listen := netip.MustParseAddrPort(listener.Addr().String())
	_ = listener.Close()
	if probe(t.Context(), listen) == nil {
		t.Error("the probe passes with no resolver")
	}

	var resolvers atomic.Value
	resolvers.Store([]string{})
	kubeconfig, done := fakeAPI(t), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		done <- serve(ctx, listen, kubeconfig, func() []string { return resolvers.Load().([]string) }, slog.New(slog.DiscardHandler))
	}()
	defer func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()
	testenv.Eventually(t, "the resolver answers", func() error { return probe(ctx, listen) })

	expect := func(name string, kind uint16, want string) {
		t.Helper()
		for _, network := range []string{"udp", "tcp"} {
			testenv.Eventually(t, "the resolver answers", func() error {
				reply, _, err := (&dns.Client{Net: network}).Exchange(new(dns.Msg).SetQuestion(name, kind), listen.String())
				if err != nil {
					return err
				}
				got := dns.RcodeToString[reply.Rcode]
				if len(reply.Answer) > 0 {
					got = dns.Field(reply.Answer[0], 1)
				}
				if got != want {
					return fmt.Errorf("%s over %s is %s, want %s", name, network, got, want)
				}
				return nil
			})
		}
	}
	expect("web.default.svc.cluster.local.", dns.TypeA, "10.96.0.7")
	expect("7.0.96.10.in-addr.arpa.", dns.TypePTR, "web.default.svc.cluster.local.")
	expect("10-244-1-5.default.pod.cluster.local.", dns.TypeA, "10.244.1.5")
	expect("missing.default.svc.cluster.local.", dns.TypeA, "NXDOMAIN")
	expect("kube-dns.kube-system.svc.cluster.local.", dns.TypeA, "127.0.0.1")
	expect("kube-dns.kube-system.svc.cluster.local.", dns.TypeAAAA, "NOERROR")
	expect("outside.test.", dns.TypeTXT, "SERVFAIL")

	resolvers.Store([]string{siteResolver(t)})
	expect("outside.test.", dns.TypeTXT, "site")
	expect("1.2.0.192.in-addr.arpa.", dns.TypeTXT, "site")
	expect("missing.default.svc.cluster.local.", dns.TypeTXT, "NXDOMAIN")
}

func TestServeRefusesWhatItCannotUse(t *testing.T) {
	for kubeconfig, want := range map[string]string{
		filepath.Join(t.TempDir(), "missing"): "reading the resolver's kubeconfig",
		"a\"\n}":                              "CoreDNS cannot take",
	} {
		err := Serve(t.Context(), netip.MustParseAddrPort("127.0.0.1:0"), kubeconfig, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", kubeconfig, err, want)
		}
	}
}

func TestHostResolversAreNeverAStubOrItself(t *testing.T) {
	own := netip.MustParseAddr("169.254.20.10")
	stub, empty := write(t, "stub", "nameserver 127.0.0.53\nnameserver ::1\n"), write(t, "empty", "")
	behind := write(t, "behind", "nameserver 192.0.2.1\nnameserver fe80::1%eth0\n")
	mixed := write(t, "mixed", "nameserver 127.0.0.1\nnameserver 169.254.20.10\nnameserver 192.0.2.2\n")
	for name, c := range map[string]struct {
		files     []string
		file      string
		resolvers []string
	}{
		"systemd-resolved": {[]string{stub, stub + ".missing", behind}, behind, []string{"192.0.2.1:53", "[fe80::1%eth0]:53"}},
		"some usable":      {[]string{mixed, behind}, mixed, []string{"192.0.2.2:53"}},
		"only a stub":      {[]string{stub}, stub, nil},
		"an empty file":    {[]string{empty}, empty, nil},
		"no file":          {[]string{empty + ".missing"}, os.DevNull, nil},
	} {
		if file, resolvers := realFile(c.files), hostResolvers(c.files, own); file != c.file || !slices.Equal(resolvers, c.resolvers) {
			t.Errorf("%s: got %v from %s, want %v from %s", name, resolvers, file, c.resolvers, c.file)
		}
	}
}
