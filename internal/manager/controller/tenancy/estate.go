package tenancy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// estate reads what one namespace has in the store.
type estate struct {
	view      store.View
	namespace string
}

func in[P store.Object](e estate, table store.Table[P]) []P {
	return slices.Collect(table.Prefix(e.view, e.namespace+"/"))
}

func namesOf[P store.Object](objects []P) (names []string) {
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(items, func(item T) bool { return !wanted(item) })
}

func (e estate) tokens() []*record.Token {
	return keep(slices.Collect(record.Tokens.All(e.view)), func(t *record.Token) bool { return t.Namespace == e.namespace })
}

// secrets leaves out those of BMCs and of the site's backups, which no tenant can reach.
func (e estate) secrets() []*corev1.Secret {
	return keep(in(e, record.Secrets), func(s *corev1.Secret) bool { return !record.IsBMCSecret(e.view, s) })
}

// events has those about the Tenant too. In the default namespace it leaves out those about the site.
func (e estate) events() []*corev1.Event {
	own := keep(in(e, record.Events), func(event *corev1.Event) bool {
		return e.namespace != metav1.NamespaceDefault || event.InvolvedObject.Namespace == e.namespace
	})
	return append(own, keep(slices.Collect(record.Events.Prefix(e.view, store.Key(metav1.NamespaceDefault, e.namespace+"."))), func(event *corev1.Event) bool {
		return event.InvolvedObject.Kind == "Tenant" && event.InvolvedObject.Name == e.namespace
	})...)
}

func (e estate) hosts() (names []string) {
	for _, allocation := range record.AllocationsIn(e.view, e.namespace) {
		names = append(names, departure.Names(allocation.Claims)...)
	}
	return names
}

// hostsWithData are those that only an order to erase volumes lets go.
func (e estate) hostsWithData() (names []string) {
	for _, allocation := range record.AllocationsIn(e.view, e.namespace) {
		for _, claim := range allocation.Claims {
			if !claim.IsWiping() && record.MustStay(e.view, allocation, claim) {
				names = append(names, claim.Host)
			}
		}
	}
	return names
}

func (e estate) protectedClusters() []string {
	return namesOf(keep(in(e, record.Clusters), func(c *api.Cluster) bool { return c.InEffect().DeletionProtection && c.DeletionTimestamp == nil }))
}

// unretired returns those of the groups that would reach the namespace's next Tenant.
func (e estate) unretired(groups []string) []string {
	retired := record.RetiredGroups.Get(e.view, e.namespace)
	return keep(slices.Clone(groups), func(group string) bool { return retired == nil || !slices.Contains(retired.Groups, group) })
}

// siteLogins returns the registries and the proxy whose logins the SiteConfig gives to the namespace.
func (e estate) siteLogins() (names []string) {
	config := record.SiteConfigs.Get(e.view, api.SiteConfigName)
	if config == nil {
		return nil
	}
	for name, registry := range config.Spec.Registries {
		if slices.Contains(registry.Tenants, e.namespace) {
			names = append(names, name)
		}
	}
	if slices.Sort(names); config.Spec.Proxy != nil && slices.Contains(config.Spec.Proxy.Tenants, e.namespace) {
		names = append(names, "proxy")
	}
	return names
}

// holdings lists all that an offboarding removes. groups are the OIDC groups that reach the namespace.
func (e estate) holdings(groups []string) []api.Holding {
	var tenant, namespace []string
	if record.Tenants.Get(e.view, e.namespace) != nil {
		tenant = []string{e.namespace}
	}
	if record.Namespaces.Get(e.view, e.namespace) != nil {
		namespace = []string{e.namespace}
	}
	return keep([]api.Holding{
		{Kind: "tenant", Names: tenant},
		{Kind: "tokens", Names: namesOf(e.tokens())},
		{Kind: "rights of OIDC groups", Names: e.unretired(groups)},
		{Kind: "use of the site's logins", Names: e.siteLogins()},
		{Kind: "clusters", Names: namesOf(in(e, record.Clusters))},
		{Kind: "protected clusters", Names: e.protectedClusters()},
		{Kind: "hosts to wipe", Names: e.hosts()},
		{Kind: "hosts with volumes", Names: e.hostsWithData()},
		{Kind: "apps", Names: namesOf(in(e, record.Apps))},
		{Kind: "secrets", Names: namesOf(e.secrets())},
		{Kind: "snapshots", Names: namesOf(in(e, record.Snapshots))},
		{Kind: "events", Names: namesOf(e.events())},
		{Kind: "namespace", Names: namespace},
	}, func(h api.Holding) bool { return len(h.Names) > 0 })
}

// flag is one of `muster offboard`, and the last copies that only it gives up.
type flag struct {
	name, givesUp string
	given         bool
}

// flags returns those that the namespace's contents call for.
func (e estate) flags(order record.Offboarding) (flags []flag) {
	if hosts := e.hostsWithData(); len(hosts) > 0 {
		flags = append(flags, flag{"--erase-volumes", "the volumes on " + text.List(hosts), order.EraseVolumes})
	}
	if len(in(e, record.Snapshots)) > 0 || slices.ContainsFunc(in(e, record.Clusters), func(c *api.Cluster) bool { return !c.InEffect().Backup.SkipLast }) {
		flags = append(flags, flag{"--erase-snapshots", "every snapshot, so that no cluster can be brought back", order.EraseSnapshots})
	}
	if clusters := e.protectedClusters(); len(clusters) > 0 {
		flags = append(flags, flag{"--ignore-protection", "the protected cluster " + text.List(clusters), order.IgnoreProtection})
	}
	return flags
}

// missing returns the flags that an order lacks, and says what to run instead.
func (e estate) missing(order record.Offboarding) (names []string, remedy string) {
	command, losses := "muster offboard "+e.namespace, []string{}
	for _, f := range e.flags(order) {
		if command += " " + f.name; !f.given {
			names, losses = append(names, f.name), append(losses, f.givesUp)
		}
	}
	return names, fmt.Sprintf("it would destroy %s. If that is meant, run `%s`", strings.Join(losses, "; and "), command)
}

// obstacle says what keeps any order from being carried out, or returns "".
func (e estate) obstacle() string {
	if err := admission.MayEndTenants(e.view); err != nil {
		return err.Error()
	}
	if record.Frozen(e.view) {
		return "the site is frozen after a restore; see `muster restore review`. Meanwhile `muster delete tenant " + e.namespace + "` ends its rights"
	}
	if used := keep(e.secrets(), func(s *corev1.Secret) bool { return admission.SiteUses(e.view, s) }); len(used) > 0 {
		return fmt.Sprintf("the SiteConfig uses its Secret %s. Copy that to a namespace that no tenant has, and name the copy in the SiteConfig", text.List(namesOf(used)))
	}
	return ""
}

// waitsFor says what holds up an order that stands.
func (e estate) waitsFor(order record.Offboarding) string {
	if obstacle := e.obstacle(); obstacle != "" {
		return obstacle
	}
	if names, remedy := e.missing(order); len(names) > 0 {
		return "it has stopped, since " + remedy
	}
	if clusters := in(e, record.Clusters); len(clusters) > 0 {
		first := clusters[0]
		if blocker := first.Blocker(); first.DeletionTimestamp != nil && blocker.ObservedGeneration == first.Generation {
			return fmt.Sprintf("cluster %s: %s", first.Name, blocker.Message)
		}
		return "deleting cluster " + first.Name
	}
	hosts := e.hosts()
	if len(hosts) == 0 {
		return "removing the namespace's records"
	}
	switch host := record.Hosts.Get(e.view, hosts[0]); {
	case !record.IsConnected(host):
		return fmt.Sprintf("host %s is silent, and its cluster's keys stay until it is wiped. Bring it back or, if it is off for good, run `muster host forget %[1]s`", hosts[0])
	case host.Status.Phase == api.HostWiping && host.Status.Progress != nil && host.Status.Progress.Problem != "":
		return fmt.Sprintf("host %s is not wiped: %s. Mend that, or write it off with `muster host forget %[1]s`", host.Name, host.Status.Progress.Problem)
	}
	return "wiping " + text.List(hosts)
}

// notes say what an offboarding leaves.
func (e estate) notes() (notes []string) {
	var used, reserved []string
	for host := range record.Hosts.All(e.view) {
		if served := host.Status.LastServed; served != nil && served.Namespace == e.namespace && host.Status.Claim == nil {
			used = append(used, host.Name)
		}
		if host.Spec.Tenant == e.namespace {
			reserved = append(reserved, host.Name)
		}
	}
	if config := record.SiteConfigs.Get(e.view, api.SiteConfigName); config == nil || config.Spec.HostReuse != api.HostReuseTrust {
		if used = slices.Compact(slices.Sorted(slices.Values(append(used, e.hosts()...)))); len(used) > 0 {
			notes = append(notes, fmt.Sprintf("These hosts may keep what the tenant wrote outside Muster's paths, and so go to nobody else: %s. "+
				"Once they are wiped and you trust them, run `muster host clear --from %s`", text.List(used), e.namespace))
		}
	}
	if len(reserved) > 0 {
		notes = append(notes, "These hosts stay reserved for the name by their spec.tenant: "+text.List(reserved))
	}
	if kept := keep(in(e, record.Secrets), func(s *corev1.Secret) bool { return record.IsBMCSecret(e.view, s) }); len(kept) > 0 {
		notes = append(notes, "These Secrets are the site's and stay, hidden from tenants: "+text.List(namesOf(kept)))
	}
	return append(notes, "The site's backups, and the copies at their destination, keep the namespace's data until they are pruned")
}
