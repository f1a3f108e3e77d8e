package checker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	controlPlane = "control-plane"
	wiping       = "Wiping"
)

// records are the parts of the store that the rules are about, by key.
type records struct {
	// revision has every record, by path.
	revision     map[string]uint64
	clusters     map[string]*cluster
	allocations  map[string]*allocation
	apps         map[string]*app
	hosts        map[string]*host
	managers     map[string]*manager
	links        map[string]*link
	publications map[string]*publication
	observations map[string]*observation
	powers       map[string]*power
	tenants      map[string]*tenant
	histories    map[string]*hostHistory
	templates    map[string]*template
	rollouts     map[string]*fleetRollout
}

func newRecords() records {
	return records{
		revision: map[string]uint64{}, clusters: map[string]*cluster{}, allocations: map[string]*allocation{}, apps: map[string]*app{},
		hosts: map[string]*host{}, managers: map[string]*manager{}, links: map[string]*link{}, publications: map[string]*publication{},
		observations: map[string]*observation{}, powers: map[string]*power{}, tenants: map[string]*tenant{}, histories: map[string]*hostHistory{},
		templates: map[string]*template{}, rollouts: map[string]*fleetRollout{},
	}
}

type metadata struct {
	Name, Namespace, UID, DeletionTimestamp string
	Generation                              int64
}

type condition struct {
	Type, Status, Reason, Message string
	ObservedGeneration            int64
}

type conditions []condition

func (all conditions) of(kind string) condition {
	if i := slices.IndexFunc(all, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return all[i]
	}
	return condition{}
}

type size struct{ Count, Standby int }

type cluster struct {
	Metadata metadata
	Spec     spec
	Status   struct {
		Conditions    conditions
		EffectiveSpec *spec
		Template      struct{ ID, Version, Move string }
	}
}

type spec struct {
	Template, Version      string
	ControlPlane, Gateways size
	Workers                []struct {
		Name, Image    string
		Count, Standby int
		Autoscale      *struct{ Min, Max int }
	}
}

func (c *cluster) inEffect() *spec { return cmp.Or(c.Status.EffectiveSpec, &c.Spec) }

// sizes leaves out the groups without hosts.
func (c *cluster) sizes() map[string]size {
	sizes := map[string]size{controlPlane: c.inEffect().ControlPlane}
	if c.inEffect().Gateways != (size{}) {
		sizes["gateways"] = c.inEffect().Gateways
	}
	for _, group := range c.inEffect().Workers {
		if group.Count+group.Standby > 0 {
			sizes[group.Name] = size{group.Count, group.Standby}
		}
	}
	return sizes
}

type allocation struct {
	Cluster, Steward, Mode string
	Step                   int
	Pods, Services         []struct {
		Prefix  netip.Prefix
		Private bool
	}
	Floating netip.Addr
	// Own are those that Services have to themselves.
	Own struct {
		Held []struct {
			Address netip.Addr
			UID     string
		}
	} `json:"serviceAddresses"`
	Claims []heldHost `json:"members"`
}

// heldHost is one host's claim in an allocation.
type heldHost struct {
	Host, Claim, Group, Stage, Replace string
	Etcd                               string `json:"seat"`
	Update                             string `json:"turn"`
	Standby, Kept                      bool
	PodCIDRs                           []netip.Prefix
}

// find returns the host that has a claim. The allocation may be nil.
func (a *allocation) find(claim string) (heldHost, bool) {
	if a != nil {
		if i := slices.IndexFunc(a.Claims, func(m heldHost) bool { return m.Claim == claim }); i >= 0 {
			return a.Claims[i], true
		}
	}
	return heldHost{}, false
}

func (a *allocation) sizes() map[string]size {
	sizes := map[string]size{}
	for _, m := range a.Claims {
		s := sizes[m.Group]
		if m.Standby {
			s.Standby++
		} else {
			s.Count++
		}
		sizes[m.Group] = s
	}
	return sizes
}

type app struct {
	Metadata metadata
	Spec     struct{ Cluster string }
	Status   struct{ Conditions conditions }
}

func (a *app) cluster() string { return a.Metadata.Namespace + "/" + a.Spec.Cluster }

type host struct {
	Status struct {
		Phase      string
		Claim      *struct{ UID string }
		Conditions conditions
	}
}

type manager struct {
	Status struct {
		Leader   bool
		Clusters []string
	}
}

type link struct{ Manager string }

type publication struct {
	Apps  []struct{ UID string }
	Ports []struct {
		Protocol string
		Number   int
	}
}

type observation struct {
	Report struct {
		Etcd struct {
			Members []struct {
				Host             string
				Learner, Healthy bool
			}
		}
	}
}

type power struct {
	Orders []struct {
		Action, Result, Failure string
		Deadline                time.Time
	}
}

// apply judges one write against the records as they stand, and then makes it.
func (c *Checker) apply(by offer, w write) {
	r := &c.records
	kind, _, _ := strings.Cut(w.path, "/")
	// The migration writes every record again as it is, which decides nothing.
	if w.revision != 0 && bytes.Equal(c.bodies[w.path], w.body) {
		kind = ""
	}
	switch c.bodies[w.path] = w.body; kind {
	case "clusters":
		put(c, r.clusters, by, w, c.judgeCluster)
	case "allocations":
		put(c, r.allocations, by, w, c.judgeAllocation)
	case "apps":
		put(c, r.apps, by, w, c.judgeApp)
	case "hosts":
		put(c, r.hosts, by, w, c.judgeHost)
	case "publications":
		put(c, r.publications, by, w, c.judgePublication)
	case "observations":
		put(c, r.observations, by, w, c.judgeObservation)
	case "powers":
		put(c, r.powers, by, w, c.noteOrders)
	case "hosthistories":
		put(c, r.histories, by, w, c.judgeHistory)
	case "clustertemplates":
		put(c, r.templates, by, w, c.judgeTemplate)
	case "templaterollouts":
		put(c, r.rollouts, by, w, c.judgeRollout)
	case "tenants":
		put(c, r.tenants, by, w, nil)
	case "members":
		put(c, r.managers, by, w, nil)
	case "links":
		put(c, r.links, by, w, nil)
	}
	if r.revision[w.path] = w.revision; w.revision == 0 {
		delete(r.revision, w.path)
	}
}

// put gives judge nil for a record that does not exist.
func put[T any](c *Checker, table map[string]*T, by offer, w write, judge func(by offer, key string, before, after *T)) {
	_, key, _ := strings.Cut(w.path, "/")
	var after *T
	if w.revision != 0 {
		after = new(T)
		if err := json.Unmarshal(w.body, after); err != nil {
			c.breach(5, "record %s cannot be read: %v", w.path, err)
		}
	}
	if judge != nil {
		judge(by, key, table[key], after)
	}
	if table[key] = after; after == nil {
		delete(table, key)
	}
}

// living returns an allocation's cluster, unless that is deleted.
func (r *records) living(uid string) *cluster {
	if a := r.allocations[uid]; a != nil {
		if c := r.clusters[a.Cluster]; c != nil && c.Metadata.UID == uid && c.Metadata.DeletionTimestamp == "" {
			return c
		}
	}
	return nil
}
