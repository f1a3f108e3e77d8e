package floating

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
)

// witnesses are the neighbours whose answer shows that a host is not cut off: its routers and the cluster's other hosts.
type witnesses struct {
	all []netip.Addr
	// reliable has answered since the last round, and cursor goes round the rest.
	reliable netip.Addr
	cursor   int
}

func witnessesOn(link int, own netip.Prefix, hosts []netip.Addr) []netip.Addr {
	near := slices.DeleteFunc(slices.Clone(hosts), func(host netip.Addr) bool { return !own.Contains(host) })
	return append(routersOn(link, own.Addr(), slices.DeleteFunc(slices.Clone(hosts), own.Contains)), near...)
}

// hearWitnesses carries on after other errors than a close: a socket reports once that its link went down, and works again when it is up.
func hearWitnesses(on segment, answered func(netip.Addr)) {
	for {
		neighbour, err := on.answer()
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrClosed) {
			return
		} else if err == nil {
			answered(neighbour)
		}
	}
}

// next returns whom to ask: the one that answered last time, or else the first and a few more.
func (w *witnesses) next() []netip.Addr {
	const atOnce = 4
	reliable := w.reliable
	w.reliable = netip.Addr{}
	switch {
	case reliable.IsValid():
		return []netip.Addr{reliable}
	case len(w.all) <= atOnce:
		return w.all
	}
	asked := []netip.Addr{w.all[0]}
	for len(asked) < atOnce {
		w.cursor++
		asked = append(asked, w.all[w.cursor%len(w.all)])
	}
	return asked
}

// answered notes an answer, and reports whether it was a witness's.
func (w *witnesses) answered(neighbour netip.Addr) bool {
	if !slices.Contains(w.all, neighbour) {
		return false
	}
	if !w.reliable.IsValid() {
		w.reliable = neighbour
	}
	return true
}
