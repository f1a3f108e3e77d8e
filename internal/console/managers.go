package console

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/diagnosis"
)

// A manager that dies leaves no Member behind. So the page is also told which managers there should be: the members of the
// embedded store or, for a caller or a site without those, the Members that this console has seen.

type memberView struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Leader   bool   `json:"leader"`
	Clusters int    `json:"clusters"`
}

type expectedView struct {
	Name      string `json:"name"`
	Unhealthy bool   `json:"unhealthy,omitempty"`
	// Absent holds while the manager is unhealthy or has no Member.
	Absent diagnosis.Diagnosis `json:"absent"`
}

func (s *surveyor) rememberMember(member *api.Member) memberView {
	if seen, err := json.Marshal(expectedView{Name: member.Name, Absent: diagnosis.OfAbsentManager(member.Name, false)}); err == nil {
		s.site.put(entry{source{kind: "seenMembers"}, member.Name}, seen)
	}
	return memberView{Name: member.Name, Address: member.Status.Address, Leader: member.Status.Leader, Clusters: len(member.Status.Clusters)}
}

func (s *surveyor) storeMembers() *follower {
	list := func(ctx context.Context) (map[string]json.RawMessage, string, error) {
		members, err := s.Manager.StoreMembers(ctx)
		if err != nil {
			return nil, "", err
		}
		views := map[string]json.RawMessage{}
		for _, member := range members {
			name := cmp.Or(member.Name, member.Address)
			if views[name], err = json.Marshal(expectedView{name, !member.Healthy, diagnosis.OfAbsentManager(name, true)}); err != nil {
				return nil, "", err
			}
		}
		return views, "", nil
	}
	return &follower{source: source{kind: "storeMembers"}, list: list, relistAfter: s.Patience / 2}
}
