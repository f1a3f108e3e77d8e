package manager_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/managertest"
)

// auditLog returns a file of the log without the callers' ports.
func auditLog(s *managertest.Site, m *managertest.Manager, file string) string {
	content, err := os.ReadFile(filepath.Join(m.Dir, "audit", file))
	s.Must(err)
	return regexp.MustCompile(`"from":"127\.0\.0\.1:\d+",`).ReplaceAllString(string(content), "")
}

func TestAuditLogSaysWhoDidWhatAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	token := tokenFor(s, api.RoleTenant, "shop")
	tenant := visitWithToken(s, s.First, token.Token)
	const secrets = "/api/v1/namespaces/shop/secrets"
	tenant.expect(http.StatusCreated, "POST", secrets+"?dryRun=All", `{"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}}`)
	tenant.expect(http.StatusForbidden, "DELETE", "/muster/v1/tokens/"+token.Token+"?note=hunter2", "")
	tenant.open("GET", secrets+"?watch=true", "")
	visitWithToken(s, s.First, "hunter2").expect(http.StatusUnauthorized, "GET", secrets, "")

	known, strangers := auditLog(s, s.First, "audit.log"), auditLog(s, s.First, "strangers.log")
	by := `"user":"token:` + token.ID + `","role":"tenant",`
	wantWords(t, known,
		`"user":"admin","role":"admin","verb":"post","path":"/muster/v1/tokens","subject":"token:`+token.ID+`","code":200`,
		by+`"verb":"create","path":"`+secrets+`","subject":"db","dryRun":true,"code":201`,
		by+`"verb":"delete","path":"/muster/v1/tokens/muster1api.`+token.ID+`.REDACTED","code":403`,
		by+`"verb":"watch","path":"`+secrets+`","code":200`,
		`"path":"/muster/v1/agent/join"`,
		`"user":"h1","role":"agent","verb":"get","path":"/muster/v1/agent/stream","code":101`)
	wantWords(t, strangers, `"verb":"list","path":"`+secrets+`","code":401`)
	wantNone(t, known+strangers, "hunter2", token.Token, s.Token)
}

func TestNoOneActsAsAnother(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	for _, caller := range []visitor{visit(s, adminConfig(s, s.First)), visitAsTenant(s, "shop")} {
		caller.headers.Set("Impersonate-User", "someone")
		wantWords(t, caller.expect(http.StatusForbidden, "GET", siteAPI+"/hosts", ""), "no one act as another")
	}
}

func TestATenantPastItsLimitsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	greedy := visitAsTenant(s, "shop")
	wantWords(t, greedy.expect(http.StatusRequestEntityTooLarge, "POST", "/api/v1/namespaces/shop/secrets", strings.Repeat(" ", 4<<20)), "3 MiB")
	for range 200 {
		greedy.open("GET", siteAPI+"/releases?watch=true", "")
	}
	wantWords(t, greedy.expect(http.StatusTooManyRequests, "GET", "/version", ""), "200 requests open")
	visitAsTenant(s, "blog").expect(http.StatusOK, "GET", "/version", "")
}

func TestMetricsAndProbesOutliveTheStore(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	holdHost(s, "default", "storefront", api.ClusterSpec{})
	s.AwaitReason("storefront", api.ReasonReady)
	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusNotFound, "BREW", "/apis/muster.dev/v1/teapots", "")
	scraped := admin.expect(http.StatusOK, "GET", "/metrics", "")
	wantWords(t, scraped, `muster_hosts{phase="Claimed"} 1`, `muster_hosts{phase="Available"} 1`, `muster_clusters{condition="RolledOut",status="True"} 1`,
		"muster_agents_connected 2", "muster_leader 1", "muster_members 1", `muster_requests_total{code="201",route="clusters",verb="create"} 1`)
	wantNone(t, scraped, `"h1"`, "teapots", "brew", "muster_store_revision 0", "muster_store_commits_total 0")

	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(errors.Join(err, free.Close()))
	m := s.NewManager("m2")
	m.Configure = func(config *manager.Config) { config.Access.MetricsListen = free.Addr().String() }
	m.Start()
	scraper := visitor{site: s, url: "http://" + free.Addr().String(), http: http.DefaultClient, headers: http.Header{}}
	scraper.expect(http.StatusOK, "GET", "/readyz", "")
	scraper.expect(http.StatusNotFound, "GET", siteAPI+"/hosts", "")
	m.Backend.Cut()
	stranger := visitWithToken(s, m, "")
	stranger.expect(http.StatusServiceUnavailable, "GET", "/readyz", "")
	stranger.expect(http.StatusOK, "GET", "/healthz", "")
	wantWords(t, scraper.expect(http.StatusOK, "GET", "/metrics", ""), "muster_agents_connected", "muster_store_commits_total")
	m.Backend.Heal()
	s.Eventually("m2 is ready again", func() error {
		answer := stranger.open("GET", "/readyz", "")
		defer answer.Body.Close()
		if text, _ := io.ReadAll(answer.Body); answer.StatusCode != http.StatusOK {
			return errors.New(string(text))
		}
		return nil
	})
}
