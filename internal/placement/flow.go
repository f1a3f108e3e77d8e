package placement

import "container/heap"

// cost ranks placements. Any amount of an earlier part outweighs all later ones.
type cost [costParts]int64

const (
	unusedFirst = iota
	unevenZones
	unevenControlPlane
	unevenWorkers
	unused
	unreserved
	switchedOff
	scarce
	lateName
	costParts
)

// plus returns c + times·d.
func (c cost) plus(times int, d cost) cost {
	for i := range c {
		c[i] += int64(times) * d[i]
	}
	return c
}

func (c cost) less(d cost) bool {
	for i := range c {
		if c[i] != d[i] {
			return c[i] < d[i]
		}
	}
	return false
}

// arc carries up to capacity units. The first costs base, and each further one step more than the last.
type arc struct {
	from, to       *node
	flow, capacity int
	base, step     cost
}

type node struct {
	arcs []*arc // leaving and arriving
	// potential keeps every cost that a search sees from being negative.
	potential cost

	// The rest belongs to the search whose number is reached.
	reached  int
	settled  bool
	distance cost
	via      *arc
}

func connect(from, to *node, capacity int, base, step cost) *arc {
	a := &arc{from: from, to: to, capacity: capacity, base: base, step: step}
	from.arcs, to.arcs = append(from.arcs, a), append(to.arcs, a)
	return a
}

// network finds a minimum-cost flow by successive shortest paths.
type network struct {
	sink     *node
	searches int
	frontier frontier
	settled  []*node
}

func newNetwork() *network { return &network{sink: &node{}} }

// send moves up to units from source to the sink, rerouting earlier ones where that helps, and returns how many arrived.
func (n *network) send(source *node, units int) (sent int) {
	for ; sent < units && n.search(source); sent++ {
		for _, v := range n.settled {
			v.potential = v.potential.plus(1, v.distance).plus(-1, n.sink.distance)
		}
		for v := n.sink; v != source; {
			if a := v.via; a.to == v {
				a.flow++
				v = a.from
			} else {
				a.flow--
				v = a.to
			}
		}
	}
	return sent
}

// search is Dijkstra's algorithm over what capacity is left, and reports whether it reached the sink.
func (n *network) search(source *node) bool {
	n.searches++
	n.frontier, n.settled = n.frontier[:0], n.settled[:0]
	n.reach(source, nil, cost{})
	for len(n.frontier) > 0 {
		v := n.frontier.pop()
		if v.settled {
			continue
		}
		if v == n.sink {
			return true
		}
		v.settled = true
		n.settled = append(n.settled, v)
		here := v.distance.plus(1, v.potential)
		for _, a := range v.arcs {
			switch {
			case a.from == v && a.flow < a.capacity:
				n.reach(a.to, a, here.plus(1, a.base).plus(a.flow, a.step).plus(-1, a.to.potential))
			case a.to == v && a.flow > 0:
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
	n.frontier.push(candidate{v, distance})
}

type candidate struct {
	node     *node
	distance cost
}

// frontier is a heap of candidates. Its push and pop avoid the allocation of passing one as an interface.
type frontier []candidate

func (f *frontier) push(c candidate) {
	*f = append(*f, c)
	heap.Fix(f, len(*f)-1)
}

func (f *frontier) pop() *node {
	nearest := (*f)[0].node
	heap.Pop(f)
	return nearest
}

func (f *frontier) Len() int           { return len(*f) }
func (f *frontier) Less(i, j int) bool { return (*f)[i].distance.less((*f)[j].distance) }
func (f *frontier) Swap(i, j int)      { (*f)[i], (*f)[j] = (*f)[j], (*f)[i] }
func (f *frontier) Push(c any)         { *f = append(*f, c.(candidate)) }
func (f *frontier) Pop() any           { *f = (*f)[:len(*f)-1]; return nil }
