package dns

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/miekg/dns"
)

const probeName = "kubernetes.default.svc." + Domain

// Probe returns nil once the resolver at addr knows the cluster's Services.
func Probe(ctx context.Context, addr netip.Addr) error {
	return probe(ctx, netip.AddrPortFrom(addr, Port))
}

func probe(ctx context.Context, server netip.AddrPort) error {
	var reply *dns.Msg
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		var err error
		if reply, err = dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(probeName+".", kind), server.String()); err != nil {
			return fmt.Errorf("the resolver does not answer: %w", err)
		}
		if len(reply.Answer) > 0 {
			return nil
		}
	}
	return fmt.Errorf("the resolver at %s has no address for %s (%s)", server.Addr(), probeName, dns.RcodeToString[reply.Rcode])
}
