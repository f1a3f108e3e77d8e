package placement

import "cmp"

// cost ranks placements. Any amount of an earlier part outweighs all later ones. Several parts share a word, in which each has
// room for its sum over a cluster of api.MaxClusterHosts.
type cost struct{ first, second, third int64 }

// One of each part, from the weightiest.
var (
	unusedFirst        = cost{first: 1 << 44}
	unevenZones        = cost{first: 1 << 22}
	unevenControlPlane = cost{first: 1}
	unevenWorkers      = cost{second: 1 << 40}
	unused             = cost{second: 1 << 30}
	unreserved         = cost{second: 1 << 20}
	otherImage         = cost{second: 1 << 10}
	switchedOff        = cost{second: 1}
	scarce             = cost{third: 1 << 34}
	lateName           = cost{third: 1}
)

// plus returns c + times·d.
func (c cost) plus(times int, d cost) cost {
	n := int64(times)
	return cost{c.first + n*d.first, c.second + n*d.second, c.third + n*d.third}
}

func (c cost) times(n int) cost { return cost{}.plus(n, c) }

func (c cost) less(d cost) bool {
	if c.first != d.first {
		return c.first < d.first
	}
	return c.second < d.second || c.second == d.second && c.third < d.third
}

func (c cost) compare(d cost) int {
	return cmp.Or(cmp.Compare(c.first, d.first), cmp.Compare(c.second, d.second), cmp.Compare(c.third, d.third))
}

// arc carries up to capacity units. The first costs base, and each further one step more than the last.
type arc struct {
	from, to       *node
	flow, capacity int
	base, step     cost
	// nextOut links the arcs that leave from, and nextIn those that arrive at to and have ever carried a unit.
	nextOut, nextIn *arc
	used            bool
}

type node struct {
	firstOut, lastOut, firstIn *arc
	// potential keeps every cost that a search sees from being negative.
	potential cost
	aimed     bool

	// The rest belongs to the search whose number is reached.
	settled  bool
	reached  int
	distance cost
	via      *arc
}

// slab hands out zero values, and allocates many at a time.
type slab[T any] []T

func (s *slab[T]) next() *T {
	if len(*s) == 0 {
		*s = make([]T, 64)
	}
	value := &(*s)[0]
	*s = (*s)[1:]
	return value
}

// network finds a minimum-cost flow by successive shortest paths.
type network struct {
	nodes    slab[node]
	arcs     slab[arc]
	sink     node
	searches int
	frontier frontier
	settled  []*node
}

func (n *network) connect(from, to *node, capacity int, base, step cost) *arc {
	a := n.arcs.next()
	a.from, a.to, a.capacity, a.base, a.step = from, to, capacity, base, step
	if from.lastOut == nil {
		from.firstOut = a
	} else {
		from.lastOut.nextOut = a
	}
	from.lastOut = a
	return a
}

// aim sets the potential of a node, and of all behind it, to minus its distance from the sink. A search then heads for the sink,
// where it would otherwise first visit every node. Each source is aimed once the network is whole and before anything is sent.
func (v *node) aim() {
	if v.aimed {
		return
	}
	v.aimed = true
	for a := v.firstOut; a != nil; a = a.nextOut {
		a.to.aim()
		if by := a.to.potential.plus(-1, a.base); a == v.firstOut || v.potential.less(by) {
			v.potential = by
		}
	}
}

// send moves up to units from source to the sink, rerouting earlier ones where that helps, and returns how many arrived.
func (n *network) send(source *node, units int) (sent int) {
	for ; sent < units && n.search(source); sent++ {
		for _, v := range n.settled {
			v.potential = v.potential.plus(1, v.distance).plus(-1, n.sink.distance)
		}
		for v := &n.sink; v != source; {
			a := v.via
			if a.to != v {
				a.flow, v = a.flow-1, a.to
				continue
			}
			if !a.used {
				a.used, a.nextIn, v.firstIn = true, v.firstIn, a
			}
			a.flow, v = a.flow+1, a.from
		}
	}
	return sent
}

// search is Dijkstra's algorithm over what capacity is left, and reports whether it reached the sink.
func (n *network) search(source *node) bool {
	n.searches++
	n.frontier.clear()
	n.settled = n.settled[:0]
	n.reach(source, nil, cost{})
	for v := n.frontier.pop(); v != nil; v = n.frontier.pop() {
		if v.settled {
			continue
		}
		if n.sink.reached == n.searches && !v.distance.less(n.sink.distance) {
			return true
		}
		v.settled = true
		n.settled = append(n.settled, v)
		here := v.distance.plus(1, v.potential)
		for a := v.firstOut; a != nil; a = a.nextOut {
			if a.flow < a.capacity {
				n.reach(a.to, a, here.plus(1, a.base).plus(a.flow, a.step).plus(-1, a.to.potential))
			}
		}
		for a := v.firstIn; a != nil; a = a.nextIn {
			if a.flow > 0 {
				n.reach(a.from, a, here.plus(-1, a.base).plus(1-a.flow, a.step).plus(-1, a.from.potential))
			}
		}
	}
	return false
}

func (n *network) reach(v *node, via *arc, distance cost) {
	if v.reached == n.searches && !distance.less(v.distance) {
		return
	}
	v.reached, v.settled, v.distance, v.via = n.searches, false, distance, via
	n.frontier.push(v)
}

// frontier is a heap of the nodes that a search has reached. Of equally near ones it gives the one that was reached first, so a
// search leaves earlier groups their hosts unless rerouting gains something. container/heap would take twice the time.
type frontier struct {
	heap   []candidate
	pushed int
}

type candidate struct {
	distance cost
	order    int
	node     *node
}

func (c *candidate) before(d *candidate) bool {
	if c.distance == d.distance {
		return c.order < d.order
	}
	return c.distance.less(d.distance)
}

func (f *frontier) clear() { f.heap, f.pushed = f.heap[:0], 0 }

func (f *frontier) push(v *node) {
	f.pushed++
	f.heap = append(f.heap, candidate{v.distance, f.pushed, v})
	for h, i := f.heap, len(f.heap)-1; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

// pop returns nil if the frontier is empty.
func (f *frontier) pop() *node {
	if len(f.heap) == 0 {
		return nil
	}
	h, last := f.heap, len(f.heap)-1
	nearest := h[0].node
	h[0], f.heap = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return nearest
}
