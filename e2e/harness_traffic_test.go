package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// trafficSite is a real cluster named shop, which the test dials from outside.
type trafficSite struct{ *longLived }

// dualStack makes the clusters of a lab so.
const dualStack = `{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: pods}, spec: {use: pods, ranges: [10.128.0.0/14, "fd00:10::/48"]}}`

// whoami answers with its node's name and the client's address, at whoamiPath.
const whoami = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: whoami}
spec:
  selector: {matchLabels: {app: whoami}}
  template:
    metadata: {labels: {app: whoami}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/busybox:lab
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/cgi-bin && cd /tmp
              printf '#!/bin/sh\necho; echo "%s $REMOTE_ADDR $HTTP_X_FORWARDED_FOR"' "$NODE" >cgi-bin/who
              chmod +x cgi-bin/who && exec httpd -f -p 8080
`

const whoamiPath = "/cgi-bin/who"

// balancerOf returns a LoadBalancer Service for whoami at port 80. metadata and spec are further fields, each after a comma.
func balancerOf(name, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s%s}, spec: {type: LoadBalancer, selector: {app: whoami}, ports: [{port: 80, targetPort: 8080}]%s}}\n", name, metadata, spec)
}

const (
	ownAddress  = ", annotations: {muster.dev/address: own}"
	localPolicy = ", externalTrafficPolicy: Local"
	bothStacks  = ", ipFamilyPolicy: RequireDualStack"
)

func (l *lab) needAddOns() {
	for _, name := range []string{api.FileMetricsServer, api.FileTraefik} {
		testenv.Need(l.t, filepath.Join(releaseDir, "add-ons", name))
	}
}

func (s trafficSite) create(manifest string) { s.k.feed(manifest).kubectl("apply", "-f", "-") }

// addressesOf waits until a Service has some.
func (s trafficSite) addressesOf(service string, flags ...string) (addresses []string) {
	s.t.Helper()
	eventually(s.t, "Service "+service+" has an address", func() error {
		r := s.k.tryKubectl(append([]string{"get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}"}, flags...)...)
		if addresses = strings.Fields(r.stdout); len(addresses) == 0 {
			return fmt.Errorf("%s", s.k.tryKubectl(append([]string{"describe", "service", service}, flags...)...))
		}
		return nil
	})
	return addresses
}

func (s trafficSite) warns(service, words string) {
	s.t.Helper()
	says(s.t, words, func() result {
		return s.k.tryKubectl("get", "events", "--field-selector", "type=Warning,involvedObject.name="+service)
	})
}

func urlOf(address string, port uint16, path string) string {
	return "http://" + netip.AddrPortFrom(netip.MustParseAddr(address), port).String() + path
}

// fetch makes one request on a connection of its own, and returns the words of a good answer. host may be empty.
func fetch(url, host string, timeout time.Duration) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Host = host
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", url, response.Status)
	}
	return strings.Fields(strings.NewReplacer("[::ffff:", "", "[", "", "]", "").Replace(string(body))), err
}

// who waits for whoami's answer at an address, and returns the node that gave it and the client that it saw.
func (s trafficSite) who(address string) (node, client string) {
	s.t.Helper()
	var words []string
	eventually(s.t, "whoami answers at "+address, func() (err error) {
		words, err = fetch(urlOf(address, 80, whoamiPath), "", 3*time.Second)
		return err
	})
	return words[0], words[1]
}

// answeredBy waits until a run of connections all get answers, and those come from exactly these nodes.
func (s trafficSite) answeredBy(address string, nodes ...string) {
	s.t.Helper()
	slices.Sort(nodes)
	eventually(s.t, fmt.Sprint(address, " leads to ", nodes), func() error {
		var seen []string
		for range 30 {
			words, err := fetch(urlOf(address, 80, whoamiPath), "", 2*time.Second)
			if err != nil {
				return err
			}
			seen = append(seen, words[0])
		}
		if slices.Sort(seen); !slices.Equal(slices.Compact(seen), nodes) {
			return fmt.Errorf("it leads to %v", slices.Compact(seen))
		}
		return nil
	})
}

// holderOf waits until exactly one of some hosts has an address.
func (s trafficSite) holderOf(address string, among []string) string {
	return (&front{lab: s.lab, address: address}).holder(among, "")
}

func allBut(hosts []string, gone string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return host == gone })
}

// birdc runs a command of a routed lab's router.
func (l *lab) birdc(command string) result {
	return l.try("sh", "-c", `cd "$0/data/router" && birdc -s bird.ctl $1`, l.dir, command)
}

// announcedBy waits until the router has routes to an address from exactly these hosts.
func (l *lab) announcedBy(address string, hosts ...string) {
	l.t.Helper()
	slices.Sort(hosts)
	eventually(l.t, fmt.Sprint(address, " is announced by ", hosts), func() error {
		r := l.birdc(fmt.Sprintf("show route %s/%d", address, netip.MustParseAddr(address).BitLen()))
		var from []string
		for _, protocol := range strings.Split(r.stdout, "unicast [")[1:] {
			from = append(from, protocol[:strings.Index(protocol, "_")])
		}
		if slices.Sort(from); !slices.Equal(from, hosts) {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
}

// routedPool returns the Pool whose addresses this machine reaches in a routed lab.
func (l *lab) routedPool() string {
	own := netip.MustParseAddr(l.host("h1").Status.Address).As4()
	return fmt.Sprintf(`{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: routed}, spec: {use: endpoints, announce: bgp, ranges: [%d.%d.0.192/27, "fd77:%[1]d:%[2]d::b:0/112"]}}`, own[0], own[1])
}
