// Package dns is the resolver that a node runs for its pods: CoreDNS, with only the plugins that a cluster needs.
package dns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/cache"
	_ "github.com/coredns/coredns/plugin/errors"
	_ "github.com/coredns/coredns/plugin/kubernetes"
	_ "github.com/coredns/coredns/plugin/loadbalance"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// Domain is every cluster's DNS domain.
const Domain = "cluster.local"

// Port is where pods expect their resolver.
const Port = 53

// apiPatience is how long the resolver waits for the API before it starts anyway, for the names outside the cluster.
const apiPatience = 30 * time.Second

// Serve answers queries on listen until ctx ends. A process can serve only once at a time.
func Serve(ctx context.Context, listen netip.AddrPort, kubeconfig string, log *slog.Logger) error {
	return serve(ctx, listen, kubeconfig, func() []string { return hostResolvers(resolverFiles, listen.Addr()) }, log)
}

func serve(ctx context.Context, listen netip.AddrPort, kubeconfig string, resolvers func() []string, log *slog.Logger) error {
	if strings.ContainsAny(kubeconfig, "\"\\\n{") {
		return fmt.Errorf("the path %q has a quote, a backslash, a brace or a line break, which CoreDNS cannot take: move the file", kubeconfig)
	}
	if err := awaitAccess(ctx, kubeconfig, log); err != nil || ctx.Err() != nil {
		return err
	}
	outside := &upstream{log: log}
	outside.use(resolvers())
	defer outside.use(nil)

	configure(self{listen.Addr()}, outside)
	instance, err := caddy.Start(caddy.CaddyfileInput{ServerTypeName: "dns", Filepath: "Corefile", Contents: corefile(listen, kubeconfig)})
	if err != nil {
		return fmt.Errorf("starting the resolver on %s: %w", listen, err)
	}
	log.Info("serving DNS", "address", listen)
	wait.UntilWithContext(ctx, func(context.Context) { outside.use(resolvers()) }, 2*time.Second)
	return errors.Join(append(instance.ShutdownCallbacks(), instance.Stop())...)
}

// Names of the cluster are answered from memory anyway, and caching them would only hide new Services.
func corefile(listen netip.AddrPort, kubeconfig string) []byte {
	return fmt.Appendf(nil, `.:%[1]d {
	bind %[2]s
	errors {
		consolidate 1m ".*"
	}
	loadbalance
	cache 30 {
		disable success %[3]s
		disable denial %[3]s
	}
	self
	kubernetes %[3]s in-addr.arpa ip6.arpa {
		kubeconfig "%[4]s"
		pods insecure
		fallthrough in-addr.arpa ip6.arpa
	}
	upstream
}`, listen.Port(), listen.Addr(), Domain, kubeconfig)
}

// configure sets CoreDNS's globals, which no other command of the binary touches.
func configure(own self, outside *upstream) {
	caddy.Quiet, dnsserver.Quiet = true, true
	dnsserver.Directives = []string{"bind", "errors", "loadbalance", "cache", "self", "kubernetes", "upstream"}
	plugins.self, plugins.upstream = own, outside
}

// awaitAccess returns once the resolver may read what it needs. In a new cluster that takes a moment,
// and CoreDNS would answer each refusal by waiting twice as long.
func awaitAccess(ctx context.Context, kubeconfig string, log *slog.Logger) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return fmt.Errorf("reading the resolver's kubeconfig: %w", err)
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("using %s: %w", kubeconfig, err)
	}
	var refusal error
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, apiPatience, true, func(ctx context.Context) (bool, error) {
		_, refusal = client.CoreV1().Services("").List(ctx, metav1.ListOptions{Limit: 1})
		return refusal == nil, nil
	})
	if refusal != nil && ctx.Err() == nil {
		log.Warn("starting without the cluster's names", "cause", refusal)
	}
	return nil
}
