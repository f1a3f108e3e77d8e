package api

import (
	"slices"
	"strings"
	"testing"
)

func TestPoolValidation(t *testing.T) {
	pods := func(ranges ...string) PoolSpec { return PoolSpec{Use: UsePods, Ranges: ranges} }
	endpoints := func(ranges ...string) PoolSpec { return PoolSpec{Use: UseEndpoints, Ranges: ranges} }
	for name, c := range map[string]struct {
		spec PoolSpec
		// want has a part of each error, in order.
		want []string
	}{
		"both families, with host bits": {pods("10.128.0.1/10", "fd00:1::/40"), nil},
		"every form of endpoint":        {endpoints("10.0.0.7", "10.0.0.10 - 10.0.0.20", "10.0.1.0/28", "fd00::1-fd00::9"), nil},
		"an exclusion outside":          {PoolSpec{Use: UsePods, Ranges: []string{"10.0.0.0/8"}, Exclude: []string{"192.168.0.0/16", "10.0.0.1"}}, nil},
		"nothing":                       {PoolSpec{}, []string{"spec.use: Required", "spec.ranges: Required"}},
		"all faults at once": {
			PoolSpec{Use: "nodes", Ranges: []string{"ten"}, Exclude: []string{"10.0.0.0/33"}},
			[]string{`supported values: "pods"`, "spec.ranges[0]", "spec.exclude[0]"},
		},
		"a span for pods":     {pods("10.0.0.0-10.3.255.255"), []string{"must be a CIDR in a pods Pool"}},
		"smaller than a cut":  {pods("10.0.0.0/20"), []string{"set spec.maskSize.ipv4 to 20"}},
		"listed twice":        {pods("10.0.0.0/8", "fd00::/8", "10.1.0.0/16"), []string{"overlaps spec.ranges[0]"}},
		"unroutable":          {pods("0.0.0.0/0", "fe80::/16"), []string{"unspecified", "link-local"}},
		"broken spans":        {endpoints("10.0.0.9-10.0.0.1", "10.0.0.1-fd00::1", "10.0.0.1-", ""), []string{"ends before", "one IP family", "must be a CIDR", "must be a CIDR"}},
		"disguised addresses": {endpoints("::ffff:10.0.0.1", "fd00::1%eth0"), []string{"::ffff:", "zone"}},
		"a mask out of range": {PoolSpec{Use: UsePods, Ranges: []string{"10.0.0.0/8"}, MaskSize: MaskSize{IPv4: -1, IPv6: 129}}, []string{"maskSize.ipv4", "maskSize.ipv6"}},
		"too many Services":   {PoolSpec{Use: UseServices, Ranges: []string{"fd00::/48"}, MaskSize: MaskSize{IPv6: 64}}, []string{"from 108 to 124"}},
		"a mask on endpoints": {PoolSpec{Use: UseEndpoints, Ranges: []string{"10.0.0.0/24"}, MaskSize: MaskSize{IPv4: 28}}, []string{"single addresses"}},
		"too long":            {PoolSpec{Use: UsePods, Ranges: make([]string, 1001), Exclude: slices.Repeat([]string{"x"}, 1001)}, []string{"at most 1000", "at most 1000"}},
	} {
		t.Run(name, func(t *testing.T) {
			errs := (&Pool{Spec: c.spec}).Validate()
			if len(errs) != len(c.want) {
				t.Fatalf("got %v, want %q", errs, c.want)
			}
			for i, want := range c.want {
				if !strings.Contains(errs[i].Error(), want) {
					t.Errorf("%q lacks %q", errs[i], want)
				}
			}
		})
	}
}
