package podnet

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestWatchesTellWhatWasRemoved(t *testing.T) {
	s := newSite(t)
	h := s.host(1, ipv4)
	cluster(onlyIPv4, h, s.host(1, ipv4), s.host(2, ipv4))
	heard := make(chan Disturbance, 1000)
	tell := func(d Disturbance) { heard <- d }
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { _ = h.Inside(func() error { WatchTables(ctx, tell); return nil }) })
	watching.Go(func() { _ = h.Inside(func() error { WatchRoutes(ctx, h.addresses, tell); return nil }) })

	const proxy = "nft add table ip kube-proxy; "
	for _, c := range []struct {
		damage, cause string
		proxy         bool
	}{
		{"ip route flush proto 109 root 10.244.1.0/24", "the route to 10.244.1.0/24 was removed", false},
		{"ip rule del priority 7445", "routing rule", false},
		{"ip addr del 169.254.20.10/32 dev lo", "the address 169.254.20.10 was removed", false},
		{"ip link set muster-vxlan down", "the link muster-vxlan was taken down", false},
		{"nft delete table inet muster", "removed the nftables tables muster", false},
		{proxy + "nft flush ruleset", "nft (process ", true},
		// A reload of a saved ruleset brings back an old copy.
		{proxy + "(echo flush ruleset; nft list ruleset) | nft -f -", "kube-proxy", true},
		// Each writer replaces its own table, which is no disturbance. The second command is the barrier.
		{proxy + "nft 'delete table ip kube-proxy; add table ip kube-proxy'; nft delete table inet muster", "removed the nftables tables muster", false},
	} {
		// The first attempt may come before the watch has begun.
		for attempt, found := 0, false; !found; attempt++ {
			if attempt == 10 {
				t.Fatalf("%s went unnoticed", c.damage)
			}
			h.Sh("%s", c.damage)
			for waiting := true; waiting && !found; {
				select {
				case d := <-heard:
					if found = strings.Contains(d.Cause, c.cause); (found || d.ProxyFlushed) && d.ProxyFlushed != c.proxy {
						t.Errorf("%s: %+v", c.damage, d)
					}
				case <-time.After(3 * time.Second):
					waiting = false
				}
			}
			h.apply()
		}
	}
}
