package manager_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func clustersIn(namespace string) string { return siteAPI + "/namespaces/" + namespace + "/clusters" }

func keyOfSite(s *managertest.Site) []byte {
	key, err := manager.ReadKey(filepath.Join(s.First.Dir, manager.KeyFileName))
	s.Must(err)
	return key
}

// unbindTokens makes the site's tokens what the release stored: they name a namespace, which need not have a Tenant.
func unbindTokens(s *managertest.Site, withoutTenant string) {
	records, err := store.Open(s.T.Context(), s.Backend.Client(), store.Options{Kinds: record.Kinds(), Key: keyOfSite(s)})
	s.Must(err)
	defer records.Close()
	for _, token := range record.LiveTokens(records.Snapshot()) {
		unbound := *token
		unbound.Tenant = ""
		s.Must(records.Update(s.T.Context(), func(tx *store.Tx) error {
			record.Tenants.Delete(tx, withoutTenant)
			return record.Tokens.Put(tx, &unbound)
		}))
	}
}

func backUpSite(s *managertest.Site) *backup.Backup {
	stream, err := s.Backup(s.T.Context())
	s.Must(err)
	defer stream.Close()
	saved, err := backup.Read(stream)
	s.Must(err)
	return saved
}

func restoreSiteFrom(s *managertest.Site, saved *backup.Backup) {
	s.StopManager()
	image, err := saved.NextEpoch(keyOfSite(s), time.Now())
	s.Must(err)
	s.Backend = memkv.New()
	s.First.Backend = s.Backend
	s.Must(store.Import(s.T.Context(), s.Backend, image))
	s.StartManager()
}

func awaitMigration(s *managertest.Site) {
	s.T.Helper()
	s.Eventually("the tenants are migrated", func() error {
		if record.AwaitsTenants(s.Records()) {
			return errors.New("they are not")
		}
		return nil
	})
}

func wantTenants(s *managertest.Site, want string) {
	s.T.Helper()
	var names []string
	for tenant := range record.Tenants.All(s.Records()) {
		names = append(names, tenant.Name)
	}
	if got := strings.Join(names, " "); got != want {
		s.T.Fatalf("the Tenants are %q, want %q", got, want)
	}
}

func TestNoTenantNoRights(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	provider, second := newIdentityProvider(t, s), s.NewManager("m2")
	provider.restart(second, 0, auth.OIDC{TenantGroups: []string{"team=shop"}})
	login := provider.signIn(second, "team")
	wantWords(t, login.expect(http.StatusForbidden, "GET", clustersIn("shop"), ""), "has no Tenant")
	tenant, viewer := visitWithToken(s, second, tokenFor(s, api.RoleTenant, "shop").Token), visitWithToken(s, second, tokenFor(s, api.RoleViewer, "shop").Token)
	for _, role := range []api.Role{api.RoleTenant, api.RoleViewer} {
		_, err := s.CreateToken(t.Context(), api.TokenRequest{Role: role, Namespace: "shpo"})
		refusedWith(t, err, `"shpo" has no Tenant`, "Did you mean shop?")
	}
	var watches []begun
	for _, caller := range []visitor{tenant, viewer, login} {
		watches = append(watches, caller.open("GET", clustersIn("shop")+"?watch=true", ""))
	}

	t.Log("a Tenant that is deleted ends the rights, even while a finalizer keeps it")
	admin := visit(s, adminConfig(s, s.First))
	saved := admin.expect(http.StatusOK, "GET", siteAPI+"/tenants/shop", "")
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/tenants/shop", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.Must(s.Tenants().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	wantWords(t, tenant.expect(http.StatusUnauthorized, "POST", clustersIn("shop"), "{}"), "Tenant", "was deleted")
	login.expect(http.StatusForbidden, "GET", clustersIn("shop"), "")
	admin.expect(http.StatusCreated, "POST", clustersIn("shop"), `{"metadata": {"name": "too-late"}, "spec": {"controlPlane": {"count": 1}}}`)
	for _, watch := range watches {
		wantNone(t, wantEnd(t, watch), "too-late")
	}

	t.Log("making it again, UID and all, revives no token")
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/tenants/shop", `{"metadata": {"finalizers": null}}`)
	admin.expect(http.StatusCreated, "POST", siteAPI+"/tenants", saved)
	tenant.expect(http.StatusUnauthorized, "GET", "/version", "")
	viewer.expect(http.StatusUnauthorized, "GET", "/version", "")
	wantNone(t, admin.expect(http.StatusOK, "GET", "/muster/v1/tokens", ""), "shop")
	wantWords(t, login.expect(http.StatusOK, "GET", clustersIn("shop"), ""), "too-late")
}

func TestTheMigrationMakesTheTenantsThatAreInUseOnce(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	provider, second := newIdentityProvider(t, s), s.NewManager("m2")
	provider.restart(second, 1, auth.OIDC{TenantGroups: []string{"team=blog"}, NamespaceViewerGroups: []string{"support=viewed"}})
	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusCreated, "POST", siteAPI+"/tenants", `{"metadata": {"name": "bank"}, "spec": {"maxHosts": 2}}`)
	admin.expect(http.StatusCreated, "POST", clustersIn("ops"), `{"metadata": {"name": "own"}, "spec": {"controlPlane": {"count": 1}}}`)
	tokens := map[string]string{"bank": tokenFor(s, api.RoleTenant, "bank").Token}
	// More than one transaction takes.
	for range 70 {
		tokens["shop"] = tokenFor(s, api.RoleTenant, "shop").Token
	}
	unbindTokens(s, "shop")
	tokens["late"], tokens["blog"] = tokenFor(s, api.RoleTenant, "late").Token, provider.idToken(provider.key, "muster", time.Hour, "team")
	refusedWith(t, s.Tenants().Delete(t.Context(), "bank", metav1.DeleteOptions{}), "token by token", "format 2")
	old := backUpSite(s)
	allWork := func() {
		t.Helper()
		for namespace, token := range tokens {
			visitWithToken(s, second, token).expect(http.StatusOK, "GET", clustersIn(namespace), "")
		}
	}
	allWork()

	provider.restart(second, 0, auth.OIDC{TenantGroups: []string{"team=blog"}, NamespaceViewerGroups: []string{"support=viewed"}})
	s.StopManager()
	s.First.Configure = nil
	s.StartManager()
	s.Eventually("the tenants are migrated", func() error {
		if allWork(); record.AwaitsTenants(s.Records()) {
			return errors.New("they are not")
		}
		return nil
	})
	allWork()
	wantTenants(s, "bank blog late shop")
	admin = visit(s, adminConfig(s, s.First))
	wantWords(t, admin.expect(http.StatusOK, "GET", siteAPI+"/tenants/bank", ""), `"maxHosts":2`)
	wantWords(t, admin.expect(http.StatusOK, "GET", siteAPI+"/tenants/shop", ""), api.AnnotationMigrated)
	wantWords(t, admin.expect(http.StatusOK, "GET", "/api/v1/namespaces/default/events", ""), "muster offboard shop", "muster offboard blog")

	t.Log("it is not repeated for a Tenant that is deleted, or for a new group")
	for _, namespace := range []string{"shop", "blog"} {
		s.Must(s.Tenants().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	}
	second.Stop()
	provider.restart(s.First, 0, auth.OIDC{TenantGroups: []string{"team=blog", "team=new"}})
	wantTenants(s, "bank late")
	onboard(s, "shop")
	visitWithToken(s, s.First, tokens["shop"]).expect(http.StatusUnauthorized, "GET", "/version", "")

	t.Log("a backup of format 1 is migrated afresh, and opens nothing by that")
	restoreSiteFrom(s, old)
	awaitMigration(s)
	provider.await(s.First)
	wantTenants(s, "bank blog late new shop")
	for _, token := range tokens {
		answer := visitWithToken(s, s.First, token).open("GET", "/version", "")
		if answer.StatusCode != http.StatusUnauthorized && answer.StatusCode != http.StatusForbidden {
			t.Errorf("a credential from before the restore gets %d", answer.StatusCode)
		}
	}
	_, err := s.ConfirmTokens(t.Context(), api.Confirmation{All: true})
	s.Must(err)
	second = s.First
	allWork()
}

func TestARestoreRevivesNoTokenAndNoLogin(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	provider := newIdentityProvider(t, s)
	provider.restart(s.First, 0, auth.OIDC{TenantGroups: []string{"sales=shop", "writers=blog"}})
	tokens := []api.Token{tokenFor(s, api.RoleTenant, "shop"), tokenFor(s, api.RoleViewer, "blog"), tokenFor(s, api.RoleViewer, ""), tokenFor(s, api.RoleAdmin, "")}
	forManagers, err := s.CreateManagerToken(t.Context(), metav1.Duration{Duration: time.Hour})
	s.Must(err)
	saved := backUpSite(s)
	s.Must(errors.Join(s.RevokeToken(t.Context(), tokens[3].ID), s.Tenants().Delete(t.Context(), "blog", metav1.DeleteOptions{})))
	restoreSiteFrom(s, saved)
	// A backup of what is suspended keeps it so.
	restoreSiteFrom(s, backUpSite(s))
	provider.await(s.First)
	review, err := s.ResumeRestore(t.Context())
	s.Must(err)
	wantWords(t, fmt.Sprint(review.Differences), "OldTokens", tokens[0].ID, "oidc:blog", "muster token confirm")

	for _, token := range tokens {
		wantWords(t, visitWithToken(s, s.First, token.Token).expect(http.StatusUnauthorized, "GET", "/version", ""), "restored", "muster token confirm "+token.ID)
		wantNone(t, visitWithToken(s, s.First, token.Token+"a").expect(http.StatusUnauthorized, "GET", "/version", ""), "suspended")
	}
	refusedWith(t, join(t, s.NewMachine("a"), "a", s.Token), "suspended")
	stranger := visitWithToken(s, s.First, "")
	wantWords(t, stranger.expect(http.StatusUnauthorized, "POST", "/members/v1/join", `{"token": "`+forManagers.Token+`"}`), "suspended")
	sales, writers := provider.signIn(s.First, "sales"), provider.signIn(s.First, "writers")
	wantWords(t, sales.expect(http.StatusForbidden, "GET", "/version", ""), "restored", "muster token confirm oidc:shop")
	listed, err := s.Tokens(t.Context())
	s.Must(err)
	if all := fmt.Sprintf("%+v", listed); strings.Count(all, "Suspended:true") != 8 {
		t.Errorf("want six tokens and two logins suspended, got %s", all)
	}
	visitAsTenant(s, "shop").expect(http.StatusOK, "GET", "/version", "")

	t.Log("each is confirmed by itself")
	_, err = s.ConfirmTokens(t.Context(), api.Confirmation{IDs: []string{tokens[0].ID, "oidc:shop"}})
	s.Must(err)
	visitWithToken(s, s.First, tokens[0].Token).expect(http.StatusOK, "GET", "/version", "")
	sales.expect(http.StatusOK, "GET", "/version", "")
	writers.expect(http.StatusForbidden, "GET", "/version", "")
	visitWithToken(s, s.First, tokens[3].Token).expect(http.StatusUnauthorized, "GET", "/version", "")
	_, err = s.ConfirmTokens(t.Context(), api.Confirmation{})
	refusedWith(t, err, "either")

	t.Log("or all that is left")
	s.Must(s.RevokeToken(t.Context(), tokens[3].ID))
	_, err = s.ConfirmTokens(t.Context(), api.Confirmation{All: true})
	s.Must(err)
	writers.expect(http.StatusOK, "GET", "/version", "")
	visitWithToken(s, s.First, tokens[3].Token).expect(http.StatusUnauthorized, "GET", "/version", "")
	s.Must(join(t, s.NewMachine("b"), "b", s.Token))
	review, err = s.ReviewRestore(t.Context())
	s.Must(err)
	wantNone(t, fmt.Sprint(review.Differences), "OldTokens")
}
