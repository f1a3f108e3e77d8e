package dns

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/forward"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/pkg/proxy"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/miekg/dns"
)

// plugins are Muster's own two. CoreDNS finds plugins only in a global registry.
var plugins struct {
	self     self
	upstream *upstream
}

func init() {
	register := func(name string, link plugin.Plugin) {
		plugin.Register(name, func(c *caddy.Controller) error {
			dnsserver.GetConfig(c).AddPlugin(link)
			return nil
		})
	}
	register("self", func(next plugin.Handler) plugin.Handler { return plugins.self.before(next) })
	register("upstream", func(plugin.Handler) plugin.Handler { return plugins.upstream })
}

// selfName is how charts and proxies that want a resolver by name expect to find it.
const selfName = "kube-dns.kube-system.svc." + Domain + "."

// self answers selfName with the resolver's address while there is no such Service.
type self struct{ address netip.Addr }

func (s self) before(next plugin.Handler) plugin.Handler {
	return plugin.HandlerFunc(func(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
		question := query.Question[0]
		if !strings.EqualFold(question.Name, selfName) {
			return next.ServeDNS(ctx, w, query)
		}
		ofService := nonwriter.New(w)
		if _, err := next.ServeDNS(ctx, ofService, query); err == nil && ofService.Msg != nil && ofService.Msg.Rcode == dns.RcodeSuccess {
			return dns.RcodeSuccess, w.WriteMsg(ofService.Msg)
		}
		reply := new(dns.Msg).SetReply(query)
		reply.Authoritative = true
		header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: 30}
		switch {
		case question.Qtype == dns.TypeA && s.address.Is4():
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: s.address.AsSlice()}}
		case question.Qtype == dns.TypeAAAA && s.address.Is6():
			reply.Answer = []dns.RR{&dns.AAAA{Hdr: header, AAAA: s.address.AsSlice()}}
		}
		return dns.RcodeSuccess, w.WriteMsg(reply)
	})
}

// upstream is CoreDNS's forward plugin with resolvers that may change or be none. Reloading CoreDNS
// instead would drop the cluster's names, and they would stay lost for as long as the API is down.
type upstream struct {
	log       *slog.Logger
	resolvers []string
	forwarder atomic.Pointer[forward.Forward]
}

func (*upstream) Name() string { return "upstream" }

func (u *upstream) ServeDNS(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
	if forwarder := u.forwarder.Load(); forwarder != nil {
		return forwarder.ServeDNS(ctx, w, query)
	}
	return dns.RcodeServerFailure, nil
}

func (u *upstream) use(resolvers []string) {
	if slices.Equal(resolvers, u.resolvers) {
		return
	}
	u.resolvers = resolvers
	var forwarder *forward.Forward
	if len(resolvers) > 0 {
		u.log.Info("forwarding other names", "resolvers", resolvers)
		forwarder = forward.New()
		for _, address := range resolvers {
			forwarder.SetProxy(proxy.NewProxy("forward", address, transport.DNS))
		}
	}
	if old := u.forwarder.Swap(forwarder); old != nil {
		_ = old.OnShutdown()
	}
}
