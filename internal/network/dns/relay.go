package dns

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

// mostRelayed is how many queries may wait for their answers. Further ones are refused.
const mostRelayed = 1000

// Relay passes each query that reaches listen on to a resolver, over the protocol that it came by, until ctx ends.
func Relay(ctx context.Context, listen string, to netip.AddrPort) error {
	packets, err := net.ListenPacket("udp", listen)
	if err != nil {
		return err
	}
	defer packets.Close()
	streams, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer streams.Close()
	places := make(chan struct{}, mostRelayed)
	servers, failed := errgroup.WithContext(ctx)
	defer context.AfterFunc(failed, func() { _, _ = packets.Close(), streams.Close() })()
	for network, server := range map[string]*dns.Server{"udp": {PacketConn: packets, UDPSize: dns.DefaultMsgSize}, "tcp": {Listener: streams}} {
		server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			select {
			case places <- struct{}{}:
				defer func() { <-places }()
				_ = w.WriteMsg(relayed(query, network, to))
			default:
				_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeRefused))
			}
		})
		servers.Go(server.ActivateAndServe)
	}
	if err := servers.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func relayed(query *dns.Msg, network string, to netip.AddrPort) *dns.Msg {
	reply, _, err := (&dns.Client{Net: network, Timeout: 6 * time.Second}).Exchange(query, to.String())
	if err != nil {
		return new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	}
	// The resolver has made it fit the size that the query allows, and may have needed this to.
	reply.Compress = true
	return reply
}
