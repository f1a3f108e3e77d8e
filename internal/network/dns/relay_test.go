package dns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/dnstest"
	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"

	"github.com/muster/muster/internal/testenv"
)

// manyAddresses fit into 512 bytes only with compression.
func manyAddresses(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	for i := range 20 {
		reply.Answer = append(reply.Answer, test.A(fmt.Sprintf("%s A 10.96.0.%d", query.Question[0].Name, 10+i)))
	}
	reply.Compress = true
	_ = w.WriteMsg(reply)
}

func TestTheRelayPassesAnswersOnWhole(t *testing.T) {
	resolver := dnstest.NewMultipleServer(manyAddresses)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	defer testenv.Background(func(ctx context.Context) {
		_, port, _ := net.SplitHostPort(resolver.Addr)
		if err := Relay(ctx, listener.Addr().String(), netip.MustParseAddrPort("127.0.0.1:"+port)); err != nil {
			t.Error(err)
		}
	})()
	expect := func(rcode, answers int) {
		for _, network := range []string{"udp", "tcp"} {
			testenv.Eventually(t, "the relay answers over "+network, func() error {
				reply, _, err := (&dns.Client{Net: network}).Exchange(new(dns.Msg).SetQuestion("web.default.svc.cluster.local.", dns.TypeA), listener.Addr().String())
				if err == nil && (reply.Rcode != rcode || len(reply.Answer) != answers) {
					return fmt.Errorf("it says %s", reply)
				}
				return err
			})
		}
	}
	expect(dns.RcodeSuccess, 20)
	resolver.Close()
	expect(dns.RcodeServerFailure, 0)
}

func TestTheNameKubeDNSIsTheServicesIfThereIsOne(t *testing.T) {
	services := plugin.HandlerFunc(func(_ context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
		manyAddresses(w, query)
		return dns.RcodeSuccess, nil
	})
	recorder := dnstest.NewRecorder(&test.ResponseWriter{})
	_, err := self{netip.MustParseAddr("169.254.20.10")}.before(services).ServeDNS(t.Context(), recorder, new(dns.Msg).SetQuestion(selfName, dns.TypeA))
	if err != nil || dns.Field(recorder.Msg.Answer[0], 1) != "10.96.0.10" {
		t.Errorf("it answers %v, %v", recorder.Msg, err)
	}
}
