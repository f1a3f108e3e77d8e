package api_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

func TestTrafficSettingsAreChecked(t *testing.T) {
	type validated interface{ Validate() field.ErrorList }
	peer := func(fields string) string {
		return "{metadata: {name: default}, spec: {bgp: {asn: 64512, peers: [{" + fields + "}]}}}"
	}
	ports := func(list string) string {
		return "{metadata: {name: web, namespace: a}, spec: {cluster: shop, containers: [{name: web, image: web, ports: [" + list + "]}]}}"
	}
	cluster := func(fields string) string {
		return "{metadata: {name: shop, namespace: a}, spec: {controlPlane: {count: 1}, " + fields + "}}"
	}
	const router = "address: 10.0.1.1, asn: 64500, "
	for _, c := range []struct {
		into           validated
		manifest, want string
	}{
		{&api.SiteConfig{}, peer(router + `communities: ["65535:65281", "4200000000:1:2"], bfd: true`), ""},
		{&api.SiteConfig{}, peer("address: 10.0.1.1/24, asn: 64500"), "no prefix length"},
		{&api.SiteConfig{}, peer(`address: "fe80::1", asn: 64500`), "peers[0].address"},
		{&api.SiteConfig{}, peer("address: 10.0.1.1"), "peers[0].asn"},
		{&api.SiteConfig{}, peer(router + `communities: ["70000:1"]`), "up to 65535"},
		{&api.SiteConfig{}, peer(router + "communities: [no-export]"), "65535:65281"},
		{&api.SiteConfig{}, peer(router + "passwordRef: {name: bgp}"), "passwordRef.namespace"},
		{&api.SiteConfig{}, peer(router + "hostSelector: {matchLabels: {muster.dev/cluster: shop}}"), "follows a host's claim"},
		{&api.Pool{}, "{spec: {use: endpoints, ranges: [192.0.2.0/24], announce: BGP}}", "spec.announce"},
		{&api.Pool{}, "{spec: {use: pods, ranges: [10.0.0.0/8], announce: bgp}}", "only the addresses of an endpoints Pool"},
		{&api.Tenant{}, "{metadata: {name: a}, spec: {maxAddresses: -1}}", "spec.maxAddresses"},
		{&api.Cluster{}, cluster("metrics: none, ingress: {enabled: true, ports: [8080]}"), ""},
		{&api.Cluster{}, cluster("metrics: prometheus"), "spec.metrics"},
		{&api.Cluster{}, cluster("ingress: {ports: [443]}"), "open already"},
		{&api.App{}, ports(`{port: 80, scope: public, host: "*.example.com"}, {port: 81, scope: site, host: example.com}`), ""},
		{&api.App{}, ports("{port: 80, host: example.com}"), "set the scope to site or public"},
		{&api.App{}, ports(`{port: 80, scope: public, host: "https://example.com"}`), "no scheme"},
		{&api.App{}, ports("{port: 80, scope: public, protocol: UDP, host: example.com}"), "must be TCP"},
		{&api.App{}, ports("{port: 80, scope: public, host: example.com}, {port: 81, scope: site, host: example.com}"), "its own name"},
	} {
		if err := yaml.UnmarshalStrict([]byte(c.manifest), c.into); err != nil {
			t.Fatal(err)
		}
		if err := c.into.Validate().ToAggregate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v, want %q", c.manifest, err, c.want)
		}
	}
}
