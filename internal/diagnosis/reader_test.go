package diagnosis

import (
	"testing"

	"github.com/muster/muster/api"
)

func TestMessagesFitTheirReader(t *testing.T) {
	admin, tenant, viewer := Reader{Admin: true, ViewsSite: true}, Reader{Owns: []string{"acme"}}, Reader{ViewsSite: true}
	for _, c := range []struct {
		reader        Reader
		message, want string
	}{
		{admin, "Run `muster resume web`", "Run `muster resume web -n acme`"},
		{admin, "`muster upgrade web v1.34.3`, `muster upgrade agents --wait`", "`muster upgrade web v1.34.3 -n acme`, `muster upgrade agents --wait`"},
		{admin, "`muster get clustertemplates`, `muster get apps -A`", ""},
		{tenant, "`muster restore --cluster web -n acme --from-member`, `muster host logs h1 etcd`", ""},
		{tenant, "Have an administrator run `muster check`. See `muster get pools`", "Have an administrator run `muster check`. See `muster get pools` (ask an administrator)"},
		{tenant, "`muster restore review`", "`muster restore review` (ask an administrator)"},
		{viewer, "`muster get pools`, `muster describe host h1`", ""},
		{viewer, "`muster get secrets -n acme`", "`muster get secrets -n acme` (ask the tenant or an administrator)"},
	} {
		if c.want == "" {
			c.want = c.message
		}
		if got := c.reader.Message(c.message, "acme"); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestANameIsOneWordOfACommand(t *testing.T) {
	got := OfApp(parse[api.App](t, `{metadata: {namespace: a}, spec: {cluster: "b'; c"}, status: {conditions: [{type: Ready, status: "False", reason: HostSilent}]}}`))
	if want := `muster describe cluster 'b'\''; c' -n a`; got.Next != want {
		t.Errorf("got %s, want %s", got.Next, want)
	}
}

func TestTenants(t *testing.T) {
	for tenant, want := range map[string]Level{
		`{spec: {maxHosts: 3}, status: {hosts: 3}}`:                                                  Fine,
		`{spec: {maxHosts: 2}, status: {hosts: 3}}`:                                                  Warning,
		`{status: {objects: 9, defaults: {objects: 9, bytes: 1Mi, snapshotBytes: 1Gi}}}`:             Warning,
		`{spec: {maxObjects: 10}, status: {objects: 9, defaults: {bytes: 1Mi, snapshotBytes: 1Gi}}}`: Fine,
	} {
		if got := OfTenant(parse[api.Tenant](t, tenant)); got.Level != want {
			t.Errorf("%s: got %+v", tenant, got)
		}
	}
}
