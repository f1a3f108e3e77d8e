package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// certify returns files for a server at host and for its clients, under a new CA.
func certify(t *testing.T, host netip.Addr) kv.Access {
	pair := pki.NewAuthority("store", time.Now())
	profile := pki.Profile{Name: "nobody", Client: true, Serves: []string{host.String()}, Lifetime: time.Hour}
	leaf := must(must(pair.Authority()).Issue(profile, time.Now()))
	return kv.Access{AuthorityFile: fileWith(t, pair.Certificate), CertificateFile: fileWith(t, leaf.Certificate), KeyFile: fileWith(t, leaf.Key)}
}

func remoteWith(store *kvtest.Store, prefix string, access kv.Access) kv.Remote {
	return must(kv.ParseRemote(store.Remote(prefix).String(), access))
}

// guardedEtcd gives a user the rights that docs/reference/store.md names, and no others.
func guardedEtcd(t *testing.T, program string, hosts []netip.Addr, access kv.Access) (store *kvtest.Store, credentials string) {
	url := fmt.Sprint("https://", hosts[0], ":", kvtest.ClientPort)
	store = kvtest.New(t, program, hosts, "--listen-client-urls", url, "--advertise-client-urls", url, "--bcrypt-cost", "4", "--client-cert-auth",
		"--trusted-ca-file", access.AuthorityFile, "--cert-file", access.CertificateFile, "--key-file", access.KeyFile).Start()
	remote := remoteWith(store, "site", access)
	await(t, dial(t, remote))
	ctx, admin := t.Context(), must(clientv3.New(clientv3.Config{Endpoints: []string{url}, TLS: remote.TLS}))
	defer admin.Close()
	for _, name := range []string{"root", "muster"} {
		must(admin.UserAdd(ctx, name, "open:sesame"))
		must(admin.RoleAdd(ctx, name))
		must(admin.UserGrantRole(ctx, name, name))
	}
	must(admin.RoleGrantPermission(ctx, "muster", "/site/", clientv3.GetPrefixRangeEnd("/site/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(admin.AuthEnable(ctx))
	return store, "muster:open:sesame"
}

// guardedConsul gives a token the rights that docs/reference/store.md names, and no others.
func guardedConsul(t *testing.T, program string, hosts []netip.Addr, access kv.Access) (store *kvtest.Store, credentials string) {
	const master = "5f1c1c0e-0000-4000-8000-000000000001"
	store = kvtest.New(t, program, hosts, "-hcl", fmt.Sprintf(`
		ports={http=-1,https=%d}
		verify_incoming_https=true
		ca_file=%q
		cert_file=%q
		key_file=%q
		acl={enabled=true,default_policy="deny",tokens={master=%q,agent=%[5]q}}`,
		kvtest.ClientPort, access.AuthorityFile, access.CertificateFile, access.KeyFile, master)).Start()
	admin := must(consul.NewClient(&consul.Config{
		Address: store.Remote("").Servers[0], Scheme: "https", Token: master,
		TLSConfig: consul.TLSConfig{CAFile: access.AuthorityFile, CertFile: access.CertificateFile, KeyFile: access.KeyFile},
	}))
	policy := &consul.ACLPolicy{Name: "muster", Rules: `key_prefix "site/" { policy = "write" } session_prefix "" { policy = "write" }`}
	testenv.Eventually(t, "the store serves", func() error {
		_, _, err := admin.ACL().PolicyCreate(policy, nil)
		return err
	})
	token, _, err := admin.ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{Name: policy.Name}}}, nil)
	return store, must(token, err).SecretID
}

func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	sideBySide(t, programs, func(t *testing.T, program string) {
		guarded, hosts := guardedEtcd, kvtest.Loopback(1)
		if program == kvtest.Consul {
			guarded = guardedConsul
		}
		access, strange := certify(t, hosts[0]), certify(t, hosts[0])
		store, credentials := guarded(t, program, hosts, access)
		access.CredentialsFile = fileWith(t, credentials+"\n")

		backend := await(t, dial(t, remoteWith(store, "site", access)))
		k := keys{&subject{Backend: backend}, "rights/"}
		testPrefixes(t, k)
		k.prefix = "held/"
		testHold(t, k)

		for what, change := range map[string]func(*kv.Access){
			"another CA":            func(a *kv.Access) { a.AuthorityFile = strange.AuthorityFile },
			"no client certificate": func(a *kv.Access) { a.CertificateFile, a.KeyFile = "", "" },
			"plain text":            func(a *kv.Access) { *a = kv.Access{CredentialsFile: a.CredentialsFile} },
		} {
			changed := access
			change(&changed)
			if _, err := dial(t, remoteWith(store, "site", changed)).Get(t.Context(), "a"); err == nil {
				t.Errorf("with %s the store answered", what)
			}
		}

		wrong, none := access, access
		wrong.CredentialsFile, none.CredentialsFile = fileWith(t, "muster:hunter2"), ""
		for what, remote := range map[string]kv.Remote{
			"wrong credentials": remoteWith(store, "site", wrong), "no credentials": remoteWith(store, "site", none),
			"another prefix": remoteWith(store, "other", access),
		} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			err := kv.Await(ctx, dial(t, remote), slog.New(slog.DiscardHandler))
			if cancel(); !errors.Is(err, kv.ErrDenied) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("with %s: %v", what, err)
			}
		}

		// etcd forgets its tokens when it restarts.
		store.Servers[0].Kill()
		store.Start()
		testenv.Eventually(t, "the store serves", func() error { return backend.DeletePrefix(t.Context(), "rights/") })
	})
}
