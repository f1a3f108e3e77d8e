package kubeconf

import (
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// tunable are the flags that Muster sets and a tenant may set too.
var tunable = strings.Fields(`snapshot-count enable-admission-plugins allow-privileged profiling service-account-issuer
	shutdown-delay-duration shutdown-send-retry-after shutdown-watch-termination-grace-period
	cluster-name flex-volume-plugin-dir kube-api-qps kube-api-burst
	oom-score-adj conntrack-max-per-core conntrack-tcp-timeout-established conntrack-tcp-timeout-close-wait`)

func programsOf(c Config) []Program {
	programs := []Program{c.Etcd(), c.APIServer(), c.ControllerManager(), c.Scheduler(), c.Kubelet(), c.Proxy(), c.Containerd()}
	for i := range programs {
		programs[i] = c.WithOptions(programs[i])
	}
	return programs
}

func withOptions(tier protocol.Tier, options protocol.Options) Config {
	config := dualStack(Host{Dir: "/node"})
	config.Node.Options = map[protocol.Tier]protocol.Options{tier: options}
	return config
}

func TestEveryFlagOfMustersIsOwnedOrTunable(t *testing.T) {
	for _, program := range programsOf(dualStack(Host{})) {
		for _, arg := range program.Args {
			name, _, _ := strings.Cut(arg[2:], "=")
			if which := programsByName[program.Name]; which != "" && (which.WhyOwned(name) != "") == slices.Contains(tunable, name) {
				t.Errorf("--%s of %s must be in exactly one of api's ownedFlags and this test's tunable", name, program.Name)
			}
		}
	}
}

func TestAnOptionChangesOnlyItsPrograms(t *testing.T) {
	plain := programsOf(dualStack(Host{Dir: "/node"}))
	proxy := protocol.Proxy{HTTPS: "http://proxy"}
	for i, c := range []struct {
		tier    protocol.Tier
		options protocol.Options
		want    string
	}{
		{protocol.TierAPI, protocol.Options{}, ""},
		{protocol.TierAPI, protocol.Options{Args: map[api.Program]map[string]string{api.ProgramEtcd: {"log-level": "warn"}}}, "etcd"},
		{protocol.TierAPI, protocol.Options{Files: map[api.Program]map[string][]byte{api.ProgramAPIServer: {"a": nil}}}, "kube-apiserver"},
		{protocol.TierAPI, protocol.Options{Proxy: proxy}, "kube-apiserver"},
		{protocol.TierControllers, protocol.Options{Args: map[api.Program]map[string]string{api.ProgramScheduler: {"v": "2"}}}, "kube-scheduler"},
		{protocol.TierNode, protocol.Options{Kubelet: api.Kubelet{PodPidsLimit: 100}}, "kubelet"},
		{protocol.TierNode, protocol.Options{Proxy: proxy}, "containerd"},
		{protocol.TierNode, protocol.Options{Logins: map[string]string{"a": "b"}}, "containerd"},
	} {
		var changed []string
		for i, program := range programsOf(withOptions(c.tier, c.options)) {
			if !reflect.DeepEqual(program, plain[i]) {
				changed = append(changed, program.Name)
			}
		}
		if strings.Join(changed, " ") != c.want {
			t.Errorf("case %d changes %q, want %q", i, changed, c.want)
		}
	}
}

func TestFlagsStayTextAndKeepWhatMusterNeeds(t *testing.T) {
	own := []string{"--enable-admission-plugins=NodeRestriction", "--profiling=false", "--secure-port=1", "--service-account-issuer=inside"}
	got := withFlags(own, map[string]string{
		"oidc-client-id": "--secure-port=2\n' \"", "profiling": "true", "enable-admission-plugins": "AlwaysPullImages", "service-account-issuer": "outside",
		"audit-log-path": "/log", "audit-log-maxbackup": "3",
	})
	want := []string{
		"--audit-log-maxbackup=3", "--audit-log-maxsize=100", "--audit-log-path=/log", "--enable-admission-plugins=NodeRestriction,AlwaysPullImages",
		"--oidc-client-id=--secure-port=2\n' \"", "--profiling=true", "--service-account-issuer=outside", "--secure-port=1", "--service-account-issuer=inside",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestNoFileLandsOutsideItsDirectory(t *testing.T) {
	config := withOptions(protocol.TierNode, protocol.Options{
		Files:      map[api.Program]map[string][]byte{api.ProgramKubeProxy: {"../../shadow": nil}},
		Registries: map[string]protocol.Registry{"../../../etc": {}},
	})
	for _, program := range programsOf(config) {
		for path := range program.Files {
			if !api.PathWithin(path, api.FilesDir) && !api.PathWithin(path, "/node/conf") {
				t.Errorf("%s writes %s", program.Name, path)
			}
		}
	}
}

func TestAMirrorsPathIsTakenAsGivenOnlyIfItHasTheAPIsRoot(t *testing.T) {
	for mirror, want := range map[string]bool{"https://v2": false, "https://m/hub": false, "https://m/v2/hub": true} {
		config := withOptions(protocol.TierNode, protocol.Options{Registries: map[string]protocol.Registry{"docker.io": {Mirrors: []string{mirror}}}})
		if hosts := string(config.Containerd().Files["/node/conf/registries/docker.io/hosts.toml"]); !strings.Contains(hosts, mirror) || strings.Contains(hosts, "override_path") != want {
			t.Errorf("%s gives\n%s", mirror, hosts)
		}
	}
}

func TestWhatGoesThroughTheProxy(t *testing.T) {
	config, proxy := dualStack(Host{}), protocol.Proxy{HTTPS: "http://proxy", NoProxy: []string{".corp"}}
	for program, proxied := range map[string]string{"containerd": "id.example 198.51.100.7", "kube-apiserver": "id.example"} {
		variables := config.proxyVariables(program, proxy)
		choose := (&httpproxy.Config{HTTPSProxy: proxy.HTTPS, NoProxy: strings.TrimPrefix(variables[2], "NO_PROXY=")}).ProxyFunc()
		var got []string
		for host := range strings.FieldsSeq("id.example 198.51.100.7 a.corp hook.default.svc a.b.svc.cluster.local 10.0.0.9 10.1.9.9 10.2.0.1 [fd00::9] [fd02::1]") {
			if via, _ := choose(&url.URL{Scheme: "https", Host: host}); via != nil {
				got = append(got, host)
			}
		}
		if strings.Join(got, " ") != proxied {
			t.Errorf("%s sends %q through the proxy", program, got)
		}
		grown := dualStack(Host{})
		grown.Node.Peers = append(grown.Node.Peers, protocol.Peer{Name: "h2", Addresses: []netip.Prefix{netip.MustParsePrefix("198.51.100.7/24")}})
		if !slices.Equal(grown.proxyVariables(program, proxy), variables) {
			t.Errorf("a host that joins restarts %s", program)
		}
	}
}
