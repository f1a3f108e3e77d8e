package api_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
)

func FuzzPoolRangeParsesBack(f *testing.F) {
	for _, seed := range []string{"10.128.0.1/10", "10.0.0.1", "10.0.0.10 - 10.0.0.20", "fd00::/48", "::ffff:10.0.0.1/120", "fe80::1%eth0", "::/0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, last, err := api.ParsePoolRange(text)
		if err != nil {
			return
		}
		from, to, err := api.ParsePoolRange(first.String() + "-" + last.String())
		if err != nil || from != first || to != last || last.Less(first) || first.BitLen() != last.BitLen() {
			t.Errorf("%q is %s-%s, and then %s-%s, %v", text, first, last, from, to, err)
		}
	})
}

// Validation parses ranges, ports, keys, paths and URLs that tenants write.
func FuzzValidationNamesAField(f *testing.F) {
	f.Add(`{"controlPlane":{"count":3,"spread":{"key":"rack"}},"version":"v1.34.3","workers":[{"name":"a","count":1}],"gateways":{"count":2}}`)
	f.Add(`{"network":{"podCIDRs":["10.0.0.0/16","fd00::/56"],"serviceCIDRs":["10.1.0.0/20"],"endpoint":{"address":"10.2.0.1","extraSANs":["a.b"]}}}`)
	f.Add(`{"jumpHost":{"authorizedKeys":["ssh-ed25519 AAAA"]},"registries":{"a.io:1":{"mirrors":["https://b/c"]}},"wipe":{"paths":["/a/../b"]}}`)
	f.Add(`{"cluster":"a","containers":[{"name":"a","image":"a.io/b:1","ports":[{"port":80,"scope":"public"}]}]}`)
	f.Add(`{"use":"pods","ranges":["10.0.0.0/8"],"exclude":["10.0.0.1-10.0.0.9"],"maskSize":{"ipv4":16}}`)
	f.Add(`{"cluster":{"workers":[{"name":"a"}],"maintenance":{"window":{"from":"02:00","to":"24:00"}}},"locked":["workers.a.count"],"rollout":{"waves":[{"name":"a","selector":{}}]}}`)
	f.Add(`{"address":"10.0.0.1","bmc":{"address":"redfish://b/c"},"network":{"prefixLength":24,"gateway":"10.0.0.254"},"os":{"image":"a"}}`)
	f.Add(`{"architecture":"amd64","disk":{"digest":"sha256:0","size":1},"files":[{"name":"cni/a","architecture":"arm64","digest":"sha256:0","size":1}]}`)
	f.Add(`{"backup":{"to":"s3://a/b"},"oidc":{"issuer":"https://a"},"templates":["a"],"wipe":{"paths":["/a"]}}`)
	f.Fuzz(func(t *testing.T, spec string) {
		for _, object := range []interface{ Validate() field.ErrorList }{
			&api.Cluster{}, &api.App{}, &api.Pool{}, &api.ClusterTemplate{}, &api.Host{}, &api.Image{}, &api.Release{}, &api.SiteConfig{}, &api.Tenant{},
		} {
			if json.Unmarshal([]byte(`{"metadata":{"name":"a"},"spec":`+spec+"}"), object) != nil {
				continue
			}
			for _, problem := range object.Validate() {
				if problem.Field == "" {
					t.Errorf("%T: %v", object, problem)
				}
			}
		}
	})
}

func FuzzAQuantityIsInRangeAndParsesBack(f *testing.F) {
	for _, seed := range []string{"500m", "1.5Gi", "-8Pi", "1e3", "1e999999999", "1E", ".1n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := api.ParseQuantity(text)
		if err != nil {
			return
		}
		again, err := api.ParseQuantity(amount.String())
		if err != nil || again.Cmp(amount) != 0 || amount.CmpInt64(9<<50) > 0 || amount.CmpInt64(-9<<50) < 0 {
			t.Errorf("%q is %s, and then %s, %v", text, &amount, &again, err)
		}
	})
}

func FuzzAnOverlayKeepsLockedFieldsAndItsInputs(f *testing.F) {
	f.Add(`{"version":"v1.34.3","controlPlane":{"count":3},"workers":[{"name":"a","count":1}]}`, `{"version":"v1.35.0","workers":[{"name":"a","count":2},{"name":"b"}]}`, "version", "controlPlane.count")
	f.Add(`{"registries":{"a.io":{"mirrors":["https://b"]}},"network":{"podCIDRs":["10.0.0.0/16"]}}`, `{"registries":{"c.io":{}},"network":{"podCIDRs":["10.1.0.0/16"]}}`, "network", "")
	f.Fuzz(func(t *testing.T, templateJSON, ownJSON, lock, zero string) {
		var template, own api.ClusterSpec
		if json.Unmarshal([]byte(templateJSON), &template) != nil || json.Unmarshal([]byte(ownJSON), &own) != nil {
			return
		}
		before := []*api.ClusterSpec{template.DeepCopy(), own.DeepCopy()}
		merged := api.Overlay(&template, []string{lock}, &own, []string{zero})
		if !reflect.DeepEqual(before, []*api.ClusterSpec{&template, &own}) {
			t.Error("an input was written to")
		}
		if plain := api.Overlay(&template, []string{lock}, &api.ClusterSpec{}, nil); !equality.Semantic.DeepEqual(plain, &template) {
			t.Errorf("an empty spec makes %+v of %+v", plain, template)
		}
		got := merged.Settings(nil)
		for path, want := range template.Settings(nil) {
			// Validation refuses groups of one name, which a path cannot tell apart.
			if api.IsLocked([]string{lock}, path) && !api.IsOwnOnly(path) && !strings.HasPrefix(path, "workers") && got[path] != want {
				t.Errorf("%s is locked at %s, and became %s", path, want, got[path])
			}
		}
	})
}
