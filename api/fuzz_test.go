package api_test

import (
	"encoding/json"
	"testing"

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
	f.Fuzz(func(t *testing.T, spec string) {
		for _, object := range []interface{ Validate() field.ErrorList }{&api.Cluster{}, &api.App{}, &api.Pool{}} {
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
