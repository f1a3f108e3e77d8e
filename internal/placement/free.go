package placement

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
)

// Free is an index of the hosts that no cluster holds. It sorts them into models, whose hosts no request can tell apart but by
// their names. A request judges each model once, so its cost follows the variety of a site and hardly its size.
// The zero Free is empty.
type Free struct {
	// hosts are in the order of their names, and modelOf has each one's position in models.
	hosts   []*api.Host
	modelOf []int32
	// models keeps those that have no host left, until they are many.
	models     []model
	byLikeness map[string]int32
	// traits are the labels and architectures that the models have, and traitIDs their positions.
	traits   []label
	traitIDs map[label]int32
}

// model is free hosts that are alike.
type model struct {
	count int
	// traits are positions in Free.traits.
	traits []int32
	// Machines of one make report sizes a few megabytes apart, so memory is in GiB.
	cpus, memory int64
	// plain hosts are connected, and free for any tenant. Most are, and knowing it spares a request a look at the Host.
	plain   bool
	subnets []netip.Prefix
}

// Hosts returns the hosts in the order of their names. The result lasts until the next change.
func (f *Free) Hosts() []*api.Host { return f.hosts }

func (f *Free) find(name string) (int, bool) { return slices.BinarySearchFunc(f.hosts, name, byName) }

func byName(h *api.Host, name string) int { return strings.Compare(h.Name, name) }

// Put adds a host, or takes a new version of it. The host must not be changed afterwards.
func (f *Free) Put(h *api.Host) {
	const spareModels = 1024
	if len(f.models) > 2*len(f.hosts)+spareModels {
		hosts := f.hosts
		*f = Free{}
		for _, kept := range hosts {
			f.Put(kept)
		}
	}
	likeness := likenessOf(h)
	id, known := f.byLikeness[string(likeness)]
	if !known {
		if id = f.addModel(h); f.byLikeness == nil {
			f.byLikeness = map[string]int32{}
		}
		f.byLikeness[string(likeness)] = id
		for _, address := range h.Status.Addresses {
			own, _ := netip.ParsePrefix(address)
			f.models[id].subnets = append(f.models[id].subnets, own.Masked())
		}
		f.models[id].plain = stateOf(h) == fits && connected(h) && h.Spec.Tenant == "" && h.Status.LastServed == nil
	}
	f.models[id].count++
	if i, listed := f.find(h.Name); listed {
		f.models[f.modelOf[i]].count--
		f.hosts[i], f.modelOf[i] = h, id
	} else {
		f.hosts, f.modelOf = slices.Insert(f.hosts, i, h), slices.Insert(f.modelOf, i, id)
	}
}

// splitBy reports whether ranges may hold some of a model's hosts and not others.
func (f *Free) splitBy(ranges []netip.Prefix) bool {
	return len(ranges) > 0 && slices.ContainsFunc(f.models, func(m model) bool {
		return m.count > 0 && slices.ContainsFunc(m.subnets, func(subnet netip.Prefix) bool {
			return subnet.IsSingleIP() || slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return subnet.Bits() < r.Bits() && subnet.Overlaps(r) })
		})
	})
}

// Remove takes a host out, if it is there.
func (f *Free) Remove(name string) {
	i, listed := f.find(name)
	if !listed {
		return
	}
	f.models[f.modelOf[i]].count--
	// Early names go first, so it is the hosts before that move.
	copy(f.hosts[1:], f.hosts[:i])
	copy(f.modelOf[1:], f.modelOf[:i])
	f.hosts[0] = nil
	f.hosts, f.modelOf = f.hosts[1:], f.modelOf[1:]
}

func (f *Free) addModel(h *api.Host) int32 {
	facts := &h.Status.Facts
	m := model{traits: make([]int32, 0, len(h.Labels)+1), cpus: facts.CPU.Value(), memory: (facts.Memory.Value() + 1<<29) >> 30}
	note := func(l label) {
		id, known := f.traitIDs[l]
		if !known {
			if id, f.traits = int32(len(f.traits)), append(f.traits, l); f.traitIDs == nil {
				f.traitIDs = map[label]int32{}
			}
			f.traitIDs[l] = id
		}
		m.traits = append(m.traits, id)
	}
	note(label{value: facts.Architecture})
	for key, value := range h.Labels {
		note(label{key, value})
	}
	f.models = append(f.models, m)
	return int32(len(f.models) - 1)
}

// IsUsable reports whether a host could be claimed now, whichever tenants it may go to.
func IsUsable(h *api.Host) bool { return stateOf(h) == fits }

func stateOf(h *api.Host) verdict { return (&site{Request: &Request{}}).state(h, false) }

// likenessOf encodes all that site.availability, group.match and a price read of a free host, but for its name
// and its place in its subnet.
func likenessOf(h *api.Host) []byte {
	facts, served := &h.Status.Facts, ptr.Deref(h.Status.LastServed, api.LastServed{})
	likeness := make([]byte, 0, 256)
	likeness = binary.AppendVarint(binary.AppendVarint(likeness, facts.CPU.MilliValue()), facts.Memory.Value())
	for _, number := range []int{
		int(stateOf(h)), len(h.Labels), len(facts.Lacks),
		oneIf(connected(h)), oneIf(lacksFamily(h, ".")), oneIf(lacksFamily(h, ":")), oneIf(h.Status.LastServed != nil), oneIf(served.Mixed), oneIf(h.Spec.BMC != nil),
	} {
		likeness = binary.AppendVarint(likeness, int64(number))
	}
	add := func(texts ...string) {
		for _, text := range texts {
			likeness = append(binary.AppendUvarint(likeness, uint64(len(text))), text...)
		}
	}
	add(facts.Architecture, h.Spec.Tenant, served.Namespace, served.TenantUID, imageOf(h))
	add(facts.Lacks...)
	for _, key := range slices.Sorted(maps.Keys(h.Labels)) {
		add(key, h.Labels[key])
	}
	for _, address := range h.Status.Addresses {
		likeness = append(subnetOf(address).AppendTo(likeness), ' ')
	}
	for _, needs := range [][]string{h.Status.Network.Routers, h.Status.Network.Managers, h.Status.Network.Resolvers} {
		add(needs...)
		add("")
	}
	return likeness
}

func oneIf(is bool) int {
	if is {
		return 1
	}
	return 0
}

// stock is the free hosts that one tenant may have.
type stock struct {
	*Free
	// lots are in the order of their first hosts' names.
	lots  []lot
	total int
}

// lot is a model that is in stock.
type lot struct {
	id int32
	// first is the host with the earliest name, and rank the number of hosts in stock before it.
	first *api.Host
	rank  int
}

func (s *site) stock(wiped bool) stock {
	free := stock{Free: s.Free}
	if s.Free == nil {
		// For one request, finding the hosts that are alike would cost more than it saves.
		free.Free = &Free{}
		for _, h := range s.Hosts {
			if s.availability(h, wiped) == fits {
				id := free.addModel(h)
				free.hosts, free.modelOf, free.models[id].count = append(free.hosts, h), append(free.modelOf, id), 1
			}
		}
	}
	const unjudged, refused, taken = 0, 1, 2
	judged := make([]uint8, len(free.models))
	free.lots = make([]lot, 0, len(free.models))
	for i, id := range free.modelOf {
		if judged[id] == unjudged {
			if judged[id] = refused; s.Free == nil || free.models[id].plain || s.availability(free.hosts[i], wiped) == fits {
				judged[id], free.lots = taken, append(free.lots, lot{id: id, first: free.hosts[i], rank: free.total})
			}
		}
		if judged[id] == taken {
			free.total++
		}
	}
	return free
}
