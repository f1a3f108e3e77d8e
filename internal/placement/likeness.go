package placement

import (
	"fmt"
	"unique"

	"github.com/muster/muster/api"
)

// Likeness is equal for free hosts that a new cluster can tell apart only by their names and subnets.
type Likeness unique.Handle[string]

// LikenessOf is slow, and for callers who keep the result for many requests.
func LikenessOf(h *api.Host) Likeness {
	facts := &h.Status.Facts
	return Likeness(unique.Make(fmt.Sprintf("%q %q %q %v %v", h.Labels, facts.Architecture, h.Spec.Tenant, h.Status.LastServed, []int64{
		facts.CPU.MilliValue(), facts.Memory.Value(), int64(newSite(&Request{}).state(h, false)),
		oneIf(connected(h)), oneIf(lacksFamily(h, ".")), oneIf(lacksFamily(h, ":")),
	})))
}

func oneIf(is bool) int64 {
	if is {
		return 1
	}
	return 0
}

// model is free hosts of one Likeness, which are judged once for all.
type model struct {
	example *api.Host
	count   int
}

// stock is the free hosts in name order, each with the index of its model.
type stock struct {
	hosts   []*api.Host
	modelOf []int32
	models  []model
}

func (s *site) stock(wiped bool) stock {
	const unavailable = -1
	free := stock{hosts: make([]*api.Host, 0, len(s.Hosts)), modelOf: make([]int32, 0, len(s.Hosts))}
	byLikeness := s.Likenesses != nil && s.Taken == nil && len(s.Held) == 0 && !s.Floating.IsValid() && !wiped
	if !byLikeness {
		free.models = make([]model, 0, len(s.Hosts))
	}
	known := map[Likeness]int32{}
	for i, h := range s.Hosts {
		var index int32
		seen := false
		if byLikeness {
			index, seen = known[s.Likenesses[i]]
		}
		if !seen {
			if index = unavailable; s.availability(h, wiped) == fits {
				index, free.models = int32(len(free.models)), append(free.models, model{example: h})
			}
			if byLikeness {
				known[s.Likenesses[i]] = index
			}
		}
		if index != unavailable {
			free.hosts, free.modelOf = append(free.hosts, h), append(free.modelOf, index)
			free.models[index].count++
		}
	}
	return free
}
