package placement

import (
	"net/netip"
	"strings"
	"testing"
)

func TestAHostThatTheRangesWouldCutOffIsPassedOver(t *testing.T) {
	site := hosts("h1", "h2", "h3", "h4", "h5")
	for _, h := range site {
		h.Status.Addresses = []string{"192.0.2.1/24"}
	}
	site[0].Status.Addresses = []string{"10.244.0.5/24"}
	site[1].Status.Network.Routers = []string{"192.0.2.254", "10.244.0.1"}
	site[2].Status.Network.Resolvers = []string{"10.244.0.53"}
	site[3].Status.Network.Managers = []string{"10.244.9.3"}
	site[4].Status.Network.Managers = []string{"10.244.9.3", "192.0.2.9"}
	request := Request{Groups: groups{newSpec("a", 1, 0)}, Hosts: site, Ranges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, Explain: true}
	indexed := func() Result {
		free := &Free{}
		for _, h := range site {
			free.Put(h)
		}
		return Place(Request{Groups: request.Groups, Ranges: request.Ranges, Free: free})
	}
	for _, result := range []Result{Place(request), indexed()} {
		if !result.Feasible || result.Assignments[0].Host != "h5" {
			t.Errorf("it chooses %+v", result)
		}
	}
	request.Groups = groups{newSpec("a", 2, 0)}
	if result := Place(request); !strings.Contains(result.Message, "4 needing an address in the cluster's ranges") ||
		!strings.HasSuffix(result.Rejected[2].Reason, "its resolver 10.244.0.53 is in 10.244.0.0/16") {
		t.Errorf("it says %s\n%v", result.Message, result.Rejected)
	}

	site = hosts("h1", "h2")
	site[0].Status.Addresses, site[1].Status.Addresses = []string{"10.0.0.5/8"}, []string{"10.244.0.5/8"}
	if result := indexed(); result.Feasible {
		t.Errorf("the index takes a host for its like, and chooses %v", result.Assignments)
	}
}
