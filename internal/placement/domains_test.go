package placement

import (
	"testing"

	"github.com/muster/muster/api"
)

func TestAControlPlaneSpreadsByDefault(t *testing.T) {
	const cp = api.ControlPlaneGroup
	for name, c := range map[string]struct {
		hosts      []string
		count      int
		held, want []string
	}{
		"over racks":               {[]string{"h1 rack=a", "h2 rack=a", "h3 rack=a", "h4 rack=b", "h5 rack=c"}, 3, nil, []string{"h1", "h4", "h5"}},
		"over zones, then racks":   {[]string{"h1 zone=x rack=a", "h2 zone=x rack=a", "h3 zone=x rack=b", "h4 zone=x rack=c", "h5 zone=y rack=a"}, 3, nil, []string{"h1", "h3", "h5"}},
		"by Kubernetes' own label": {[]string{"h1", "h2", "h3", "h4 topology.kubernetes.io/zone=x"}, 3, nil, []string{"h1", "h2", "h4"}},
		"as far as it can":         {[]string{"h1 rack=a", "h2 rack=a", "h3"}, 3, nil, []string{"h1", "h2", "h3"}},
		"and moves nothing":        {[]string{"h1 rack=a", "h2 rack=a", "h3 rack=a", "h4 rack=b"}, 3, []string{"h1", "h2", "h3"}, []string{"h1", "h2", "h3"}},
		"when it grows":            {[]string{"h1 rack=a", "h2 rack=a", "h3 rack=b", "h4 rack=c"}, 3, []string{"h1"}, []string{"h1", "h3", "h4"}},
		"when it shrinks": {
			[]string{"h1 zone=x rack=a", "h2 zone=x rack=b", "h3 zone=y rack=a", "h4 zone=y rack=b", "h5 zone=z rack=a"}, 3,
			[]string{"h1", "h2", "h3", "h4", "h5"}, []string{"h1", "h3", "h5"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			request := Request{Hosts: hosts(c.hosts...), Groups: []api.WorkerGroup{newSpec(cp, c.count, 0)}}
			for _, name := range c.held {
				request.Held = append(request.Held, Assignment{Host: name, Group: cp})
			}
			var want string
			for _, name := range c.want {
				want += " " + cp + ":" + name
			}
			expect(t, Place(request), true, want)
		})
	}
}

func TestTheDefaultSpreadKeepsTheActiveMembersApart(t *testing.T) {
	request := Request{
		Hosts:  hosts("h1 zone=x rack=a", "h2 zone=x rack=b", "h3 zone=y rack=a", "h4 zone=z rack=a"),
		Groups: []api.WorkerGroup{newSpec(api.ControlPlaneGroup, 3, 1)},
	}
	expect(t, Place(request), true, "control-plane:h1 control-plane:h3 control-plane:h4 control-plane:h2?")
}
