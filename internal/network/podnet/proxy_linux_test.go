package podnet

import (
	"regexp"
	"strings"
	"testing"
)

func TestOnlyTheProxysEmptiedChainsAreDropped(t *testing.T) {
	h := newSite(t).host(1, ipv4)
	h.Sh(`nft 'table ip kube-proxy {
		chain endpoint-gone { }; chain endpoint-live { meta mark set 1; }; chain service-used { }; chain services { jump service-used; }; chain firewall-check { }; }'
		nft 'table ip other { chain endpoint-foreign { }; }'`)
	h.Must(DropEmptiedProxyChains)
	left := strings.Join(regexp.MustCompile(`chain \S+`).FindAllString(h.Sh("nft list chains"), -1), ", ")
	if want := "chain endpoint-live, chain service-used, chain services, chain firewall-check, chain endpoint-foreign"; left != want {
		t.Errorf("left are %s, want %s", left, want)
	}
}
