package steward

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// A manifest comes from a Secret, and its refusal goes into a condition.
func FuzzAManifestsRefusalQuotesNothing(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\n---\n{kind: B}", `{"apiVersion":"v1","kind":"List","items":[{"kind":"A"},3]}`,
		"\xff\xfek\x00i\x00n\x00d\x00:\x00", "a: &a [*a]",
	} {
		f.Add([]byte(seed))
	}
	fixed := regexp.MustCompile(`^document \d+ is [A-Za-z ]+$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		if objects, err := parseManifest(text); err != nil && (objects != nil || !fixed.MatchString(err.Error())) {
			t.Errorf("got %v and %v", objects, err)
		}
	})
}

func FuzzAServiceWishesOnlyForAddressesOfItsFamilies(f *testing.F) {
	f.Add("10.0.0.5, fd00::5", "", "10.0.0.0/8", true)
	f.Add("own", "10.0.0.200", "nobody", false)
	f.Add("fe80::1%eth0,::ffff:10.0.0.1", " 10.0.0.1", "", true)
	node := &protocol.Node{Front: &protocol.Front{Address: netip.MustParseAddr("10.0.0.200")}}
	f.Fuzz(func(t *testing.T, annotation, field, source string, dualStack bool) {
		service := &corev1.Service{Spec: corev1.ServiceSpec{LoadBalancerIP: field, LoadBalancerSourceRanges: strings.Fields(source), IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}}}
		if service.Annotations = map[string]string{api.AnnotationAddress: annotation}; dualStack {
			service.Spec.IPFamilies = append(service.Spec.IPFamilies, corev1.IPv6Protocol)
		}
		r := readRequest(service, node)
		named := false
		for _, family := range r.wish.Families {
			if a := family.Named; a.IsValid() && (a.Is6() != family.IPv6 || a.Is4In6() || a.Zone() != "" || family.Optional) {
				t.Errorf("it wishes for %+v", family)
			}
			named = named || family.Named.IsValid()
		}
		if strings.TrimSpace(field) != "" && strings.TrimSpace(field) != "own" && !named && len(r.faults) == 0 {
			t.Errorf("%q is passed over in silence", field)
		}
		if faults := strings.Join(r.faults, ""); len(faults) > 4<<10 || strings.ContainsFunc(faults, unicode.IsControl) {
			t.Errorf("the faults are %q", faults)
		}
	})
}
