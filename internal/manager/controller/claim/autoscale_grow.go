package claim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// longestSearch ends the search for further hosts. Those that have been found are claimed, and the rest is for the next step.
const longestSearch = time.Second

// growth is the search for one group's further hosts.
type growth struct {
	*scaler
	group  *api.WorkerGroup
	free   *placement.Free
	needs  []*pending
	copied []string
	// steps are placements with one more host each, and helped the demands that each of those hosts is for.
	steps  []placement.Result
	added  []string
	helped [][]*pending
}

// pending is a Demand, less the pods that the hosts so far would take.
type pending struct {
	*protocol.Demand
	rules fit.Rules
	left  int64
}

// grow claims hosts for the first group that can help a pending pod. Otherwise it notes why none can.
func (s *scaler) grow(ctx context.Context, records *store.Store, free *placement.Free) (grown bool, err error) {
	var obstacles []string
	spec, deadline := s.cluster.InEffect(), time.Now().Add(longestSearch)
	for i := range spec.Workers {
		if spec.Workers[i].Autoscale == nil {
			continue
		}
		g := &growth{scaler: s, group: &spec.Workers[i], free: free, copied: plan.CopiedLabels(spec)}
		why := g.search(deadline)
		for count := len(g.steps); count > 0; count /= 2 {
			if why, err = g.claim(ctx, records, count); why == "" {
				return err == nil, err
			}
		}
		obstacles = append(obstacles, fmt.Sprintf("group %s %s", g.group.Name, strings.TrimSuffix(why, ".")))
	}
	s.scaling.Obstacle = fmt.Sprintf("pod %s is pending, and %.1500s", s.load.Pending[0].Pod, strings.Join(obstacles, "; "))
	return false, nil
}

// search adds one host after another, each of which fits a pod that the earlier ones leave. It says why there is none, if so.
func (g *growth) search(deadline time.Time) (why string) {
	why = "would fit it on no free host. Compare `kubectl describe pod` with the group's selector, nodeLabels and taints, or have an administrator add hosts"
	for i := range g.load.Pending {
		demand := &g.load.Pending[i]
		if at := slices.IndexFunc(g.scaling.Growths, func(a record.Growth) bool { return a.InVain && a.Demand == demand.Key && a.Group == g.group.Name }); at < 0 {
			g.needs = append(g.needs, &pending{demand, fit.NewRules(demand.Selectors, demand.Tolerations), int64(demand.Count)})
		} else if i == 0 {
			why = fmt.Sprintf("has grown by %s for it in vain, and does not again until it is changed. `kubectl describe pod` says what the scheduler lacks", text.List(g.scaling.Growths[at].Hosts))
		}
	}
	room := min(int(g.group.Autoscale.Max-g.group.Count), protocol.MaxGrowth)
	if room <= 0 {
		return fmt.Sprintf("has its most of %d hosts. Raise its autoscale.max", g.group.Autoscale.Max)
	}
	held := departure.Contenders(g.view, g.allocation)
	for _, need := range g.needs {
		var candidates []*api.Host
		for need.left > 0 && len(g.steps) < room && (len(g.steps) == 0 || time.Now().Before(deadline)) {
			if candidates == nil {
				candidates = g.hostsFor(need)
			}
			placed, host := g.placeOne(held, candidates)
			if host == nil {
				break
			}
			held, g.steps, g.added, g.helped = placed.Assignments, append(g.steps, placed), append(g.added, host.Name), append(g.helped, g.fill(host, need))
		}
		if time.Now().After(deadline) {
			break
		}
	}
	return why
}

func (g *growth) hostsFor(need *pending) (hosts []*api.Host) {
	selector, _ := metav1.LabelSelectorAsSelector(cmp.Or(g.group.Selector, &metav1.LabelSelector{}))
	for _, host := range g.free.Hosts() {
		if selector.Matches(labels.Set(host.Labels)) && need.rules.Admit(g.nodeOn(host)) && g.roomOn(host, need).Holds(need.Requests, 1) > 0 {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// placeOne returns a placement in which the group has one more host than it holds, and that host. It is nil if there is none.
func (g *growth) placeOne(held []placement.Assignment, candidates []*api.Host) (placement.Result, *api.Host) {
	p := g.propose(len(g.steps) + 1)
	if p.refusal != nil || len(candidates) == 0 {
		return placement.Result{}, nil
	}
	request, err := p.request(g.view, departure.Groups(p.cluster, p.held), held)
	if err != nil {
		return placement.Result{}, nil
	}
	wasActive := map[string]bool{}
	for _, assignment := range held {
		if host := record.Hosts.Get(g.view, assignment.Host); host != nil {
			request.Hosts = append(request.Hosts, host)
		}
		claim := g.allocation.ClaimOn(assignment.Host)
		wasActive[assignment.Host] = !assignment.Standby && (claim == nil || !claim.IsKept() || slices.Contains(g.added, claim.Host))
	}
	request.Hosts = append(request.Hosts, candidates...)
	slices.SortFunc(request.Hosts, func(a, b *api.Host) int { return strings.Compare(a.Name, b.Name) })
	request.Hosts, request.ReuseFirst = slices.Compact(request.Hosts), p.hasQuota() && g.group.Spread == nil
	placed := placement.Place(request)
	for _, assignment := range placed.Assignments {
		if placed.Feasible && assignment.Group == g.group.Name && !assignment.Standby && !wasActive[assignment.Host] {
			return placed, record.Hosts.Get(g.view, assignment.Host)
		}
	}
	return placed, nil
}

func (g *growth) propose(more int) *proposal {
	p := newProposal(g.view, g.resized(g.cluster, g.group.Name, int32(more)), g.free)
	p.pickRelease(g.view, "")
	return p
}

// fill puts as many pending pods on a host as it would take, beginning with those that it was chosen for, and returns their kinds.
func (g *growth) fill(host *api.Host, first *pending) []*pending {
	node, used, helped := g.nodeOn(host), protocol.Amounts{}, []*pending{first}
	for i, need := range append([]*pending{first}, g.needs...) {
		if i > 0 && need == first || !need.rules.Admit(node) {
			continue
		}
		room, most := g.roomOn(host, need), need.left
		if room.Add(used, -1); need.Alone {
			most = min(most, 1)
		}
		count := room.Holds(need.Requests, most)
		if used.Add(need.Requests, count); i > 0 && count > 0 {
			helped = append(helped, need)
		}
		need.left -= count
	}
	return helped
}

// nodeOn returns the Node that a host would be in the group.
func (g *growth) nodeOn(host *api.Host) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: host.Name, Labels: map[string]string{}}}
	maps.Copy(node.Labels, g.load.Groups[g.group.Name].Labels)
	for _, key := range g.copied {
		if value, has := host.Labels[key]; has {
			node.Labels[key] = value
		} else {
			delete(node.Labels, key)
		}
	}
	maps.Copy(node.Labels, map[string]string{corev1.LabelHostname: host.Name, corev1.LabelArchStable: host.Status.Facts.Architecture})
	return fit.InGroup(node, g.group.Name, g.group.NodeLabels, g.group.Taints)
}

// roomOn returns what a host would have for a kind of pod. Its facts do not tell all: it is taken to have the disk space, and,
// in a group without a node to tell from, as many of any other resource as it has accelerators.
func (g *growth) roomOn(host *api.Host, need *pending) protocol.Amounts {
	facts, model := &host.Status.Facts, g.load.Groups[g.group.Name]
	room := kubeconf.Allocatable(facts.CPU.Value(), facts.Memory.Value(), g.group.Kubelet)
	for name, amount := range need.Requests {
		switch _, known := room[name]; {
		case known:
		case model.Extended != nil:
			room[name] = model.Extended[name]
		case name == corev1.ResourceEphemeralStorage:
			room[name] = amount*room[corev1.ResourcePods] + model.Overhead[name]
		default:
			for _, accelerator := range facts.Accelerators {
				room[name] += int64(accelerator.Count)
			}
		}
	}
	room.Add(model.Overhead, -1)
	return room
}

// claim takes the first hosts that were found, or says what refuses that.
func (g *growth) claim(ctx context.Context, records *store.Store, count int) (refusal string, err error) {
	p, placed := g.propose(count), g.steps[count-1]
	if !p.refusedBy(p.checkQuotaAhead(g.view, departure.Groups(p.cluster, p.held), departure.Contenders(g.view, p.held))) {
		p.accept(g.view, placed)
	}
	step := *g.scaler
	step.scaling.Obstacle, step.scaling.Growths = "", slices.Clone(step.scaling.Growths)
	for _, need := range g.needs {
		if slices.ContainsFunc(g.helped[:count], func(helped []*pending) bool { return slices.Contains(helped, need) }) {
			step.scaling.Growths = append(step.scaling.Growths, record.Growth{
				Demand: need.Key, Group: g.group.Name, Hosts: g.added[:count], Settings: settingsOf(g.cluster.InEffect(), g.group.Name),
			})
		}
	}
	if p.refusal == nil {
		err = g.watch.update(ctx, records, func(tx *store.Tx) error {
			if err := g.resize(tx, g.group.Name, int32(count)); err != nil {
				return err
			}
			if err := p.commit(tx); err != nil {
				return err
			}
			return cmp.Or(step.remember(tx), record.AddEvent(tx, "Cluster", g.cluster, record.Event{
				Reason: "Growing", Message: fmt.Sprintf("group %s grows by %s for pod %s", g.group.Name, text.List(g.added[:count]), g.helped[0][0].Pod),
			}))
		})
	}
	if p.refusedBy(err) {
		return "cannot have another host: " + p.refusal.Message, nil
	}
	return "", err
}
