package plan

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// pullingOf lays a cluster's registries and proxy over those that the site offers it. An entry is replaced whole, never merged,
// so the site's credentials are sent to no address that a tenant chose.
func pullingOf(view store.View, cluster *api.Cluster) (map[string]api.Registry, api.Proxy) {
	offer := logins.OfferTo(view, cluster)
	maps.Copy(offer.Registries, cluster.InEffect().Registries)
	return offer.Registries, *cmp.Or(cluster.InEffect().Proxy, &offer.Proxy)
}

func addRegistries(view store.View, cluster *api.Cluster, options *protocol.Options) error {
	registries, _ := pullingOf(view, cluster)
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		registry, field := registries[name], "spec.registries["+name+"]"
		resolved := protocol.Registry{Mirrors: registry.Mirrors}
		if registry.CARef != nil {
			var err error
			if resolved.Authorities, err = useOf(cluster, field+".caRef", registry.CARef).authorities(view); err != nil {
				return err
			}
		}
		if len(resolved.Mirrors) > 0 || resolved.Authorities != "" {
			put(&options.Registries, name, resolved)
		}
		if registry.AuthRef == nil {
			continue
		}
		use := useOf(cluster, field+".authRef", registry.AuthRef)
		user, password, err := use.login(view)
		if err != nil {
			return err
		}
		login := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		for _, host := range loginHosts(name, registry) {
			if other := options.Logins[host]; other != "" && other != login {
				return fmt.Errorf("%s gives %s a login, and another registry, of the cluster or the SiteConfig, gives it a different one. A host takes one; use the same in both", use.field, host)
			}
			put(&options.Logins, host, login)
		}
	}
	return nil
}

func loginHosts(name string, registry api.Registry) []string {
	var hosts []string
	for _, mirror := range registry.Mirrors {
		if parsed, err := url.Parse(mirror); err == nil {
			hosts = append(hosts, parsed.Host)
		}
	}
	if len(hosts) == 0 {
		return []string{protocol.RegistryHost(name)}
	}
	return hosts
}

func proxyOf(view store.View, cluster *api.Cluster) (protocol.Proxy, error) {
	_, wanted := pullingOf(view, cluster)
	if wanted.HTTP == "" && wanted.HTTPS == "" {
		return protocol.Proxy{}, nil
	}
	proxy := protocol.Proxy{HTTP: wanted.HTTP, HTTPS: wanted.HTTPS, NoProxy: slices.Concat(record.Strings(record.SiteRanges(view)), wanted.NoProxy)}
	if wanted.AuthRef == nil {
		return proxy, nil
	}
	user, password, err := useOf(cluster, "spec.proxy.authRef", wanted.AuthRef).login(view)
	if err != nil {
		return protocol.Proxy{}, err
	}
	for _, text := range []*string{&proxy.HTTP, &proxy.HTTPS} {
		if parsed, err := url.Parse(*text); err == nil && *text != "" {
			parsed.User = url.UserPassword(user, password)
			*text = parsed.String()
		}
	}
	return proxy, nil
}
