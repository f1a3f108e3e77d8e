package host

import (
	"maps"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

func reported(host api.Host, format int, facts api.HostFacts) api.Host {
	stored := host.Status.Facts
	host.Labels, host.Status.Facts = maps.Clone(host.Labels), facts
	describeInventory(atFormat{format: format}, &host, stored)
	return host
}

func TestATenantsRootCannotInventHardware(t *testing.T) {
	known := reported(api.Host{}, 2, api.HostFacts{Vendor: "Acme"})
	lie := api.HostFacts{Kernel: "new", Vendor: "Other", Accelerators: []api.Accelerator{{Vendor: "NVIDIA", Model: "2330", Count: 8}}}
	tenant := &api.LastServed{Namespace: "shop", TenantUID: "uid"}
	for name, c := range map[string]struct {
		host   api.Host
		claim  *api.HostClaim
		served *api.LastServed
		want   string
	}{
		"clear":                                   {known, nil, nil, "other"},
		"after administrators' use":               {known, nil, &api.LastServed{Namespace: "ops"}, "other"},
		"in administrators' use":                  {known, &api.HostClaim{}, nil, "acme"},
		"its first word, in administrators' use":  {api.Host{}, &api.HostClaim{}, nil, "other"},
		"in a tenant's use":                       {known, &api.HostClaim{TenantUID: "uid"}, nil, "acme"},
		"its first word, in a tenant's use":       {api.Host{}, &api.HostClaim{TenantUID: "uid"}, nil, ""},
		"after a tenant's use":                    {known, nil, tenant, "acme"},
		"its first word, after a tenant's use":    {api.Host{}, nil, tenant, ""},
		"after use that may have been a tenant's": {known, nil, &api.LastServed{Mixed: true}, "acme"},
	} {
		c.host.Status.Claim, c.host.Status.LastServed = c.claim, c.served
		host := reported(c.host, 2, lie)
		facts, believed := host.Status.Facts, c.want == "other"
		if host.Labels[api.LabelVendor] != c.want || (host.Labels[api.LabelAccelerators] == "8") != believed || (facts.Accelerators != nil) != believed || facts.Kernel != "new" {
			t.Errorf("%s: got %v and %+v, want the vendor %q", name, host.Labels, facts, c.want)
		}
	}
}

func TestWhatComesAndGoesRewritesNoHost(t *testing.T) {
	facts := func(size resource.Quantity, speed int32, neighbor *api.Neighbor) api.HostFacts {
		return api.HostFacts{Disks: []api.Disk{{Name: "sda", Size: size}}, NICs: []api.NIC{{MAC: "02:00:00:00:00:01", SpeedMbps: speed, Neighbor: neighbor}}}
	}
	size := resource.MustParse("64k")
	host := reported(api.Host{}, 2, facts(size, 25000, &api.Neighbor{System: "leaf1", Port: "e1"}))
	for name, report := range map[string]api.HostFacts{
		"the link is down, or the agent has just started": facts(size, 0, nil),
		"the size is spelt otherwise":                     facts(resource.MustParse("64000"), 25000, nil),
		"an older agent":                                  {},
	} {
		if after := reported(host, 2, report); !reflect.DeepEqual(after, host) {
			t.Errorf("%s: got %+v", name, after)
		}
	}
	moved := facts(size, 0, &api.Neighbor{System: "leaf2", Port: "e1"})
	moved.Disks = nil
	if got := reported(host, 2, moved).Labels; !maps.Equal(got, map[string]string{api.LabelSwitch: "leaf2"}) {
		t.Errorf("after a move and the loss of its disk, the labels are %v", got)
	}
	if moved.NICs[0].SpeedMbps != 0 {
		t.Error("the report was written to")
	}
}

func TestInventoryWaitsForFormat2(t *testing.T) {
	host := reported(api.Host{}, 1, api.HostFacts{Kernel: "k", Vendor: "Acme", Disks: []api.Disk{{Name: "sda"}}})
	if len(host.Labels) > 0 || !reflect.DeepEqual(host.Status.Facts, api.HostFacts{Kernel: "k"}) {
		t.Errorf("got %+v", host)
	}
}
