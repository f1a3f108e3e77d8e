package xds

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

const resolveTimeout = 2 * time.Second

// resolver turns the managers' advertised names into the addresses that endpoints must be.
// A name that stops resolving keeps its last answer.
type resolver struct {
	log  *slog.Logger
	last map[string][]netip.AddrPort
}

func (r *resolver) resolve(ctx context.Context, advertised []string) (all []netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	answers := map[string][]netip.AddrPort{}
	for _, address := range advertised {
		host, portText, _ := net.SplitHostPort(address)
		port, _ := strconv.ParseUint(portText, 10, 16)
		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			r.log.Warn("cannot resolve a manager's name for Envoy", "address", address, "cause", err)
			answers[address] = r.last[address]
		}
		for _, ip := range found {
			answers[address] = append(answers[address], netip.AddrPortFrom(ip.Unmap(), uint16(port)))
		}
		all = append(all, answers[address]...)
	}
	r.last = answers
	slices.SortFunc(all, netip.AddrPort.Compare)
	return slices.Compact(all)
}
