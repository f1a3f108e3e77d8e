package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/placement"
)

// capacity is the site's hosts, counted.
type capacity struct {
	// Labels has the rows for each label's values, and Total that for all hosts.
	Labels  map[string][]*capacityRow `json:"labels"`
	Total   capacityRow               `json:"total"`
	Tenants []*tenantRow              `json:"tenants"`
}

type capacityRow struct {
	Value string `json:"value,omitempty"`
	// Free hosts can be claimed by any tenant now, and Reserved ones only by one.
	Free     int `json:"free"`
	Reserved int `json:"reserved"`
	Held     int `json:"held"`
	// Unavailable hosts are neither: silent, failing a check, cordoned, or on their way in or out.
	Unavailable int   `json:"unavailable"`
	FreeCPU     int64 `json:"freeCPU"`
	FreeMemory  int64 `json:"freeMemory"`
}

type tenantRow struct {
	Name     string `json:"name"`
	Active   int    `json:"active"`
	Standby  int    `json:"standby"`
	Reserved int    `json:"reserved"`
	// Counted is what counts towards MaxHosts.
	Counted  int32  `json:"counted,omitempty"`
	MaxHosts *int32 `json:"maxHosts,omitempty"`
}

func newCapacity(env *environment) *cobra.Command {
	var (
		keys             []string
		selector, output string
	)
	cmd := &cobra.Command{
		Use: "capacity", Short: "Count free and held hosts by rack, by any label, and by tenant", Args: cobra.NoArgs,
		Long: `Count the site's hosts by rack or any other label, and by tenant. Free hosts can be claimed by anyone now. Reserved ones
only by one tenant: by their spec.tenant, or because they have served it and are not erased. A tenant sees only the hosts that it holds.`,
		Example: "  muster capacity\n  muster capacity --by muster.dev/model -l rack=r1",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			if output != "" && output != "json" {
				return usagef("--output must be json")
			}
			hosts, err := manager.Hosts().List(ctx, metav1.ListOptions{LabelSelector: selector})
			if err != nil {
				return err
			}
			tenants, err := manager.Tenants().List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			site, err := manager.SiteConfigs().Get(ctx, api.SiteConfigName, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if len(keys) == 0 {
				keys = []string{rackLabel(hosts.Items)}
			}
			counted := countCapacity(hosts.Items, tenants.Items, keys, site.Spec.HostReuse == api.HostReuseTrust)
			if output != "" {
				return json.NewEncoder(env.Out).Encode(counted)
			}
			return counted.print(env, keys)
		}),
	}
	cmd.Flags().StringSliceVar(&keys, "by", nil, "the labels to count by (default: rack, or one whose name ends so)")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "count only the hosts with these labels")
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, in place of tables")
	return cmd
}

func rackLabel(hosts []api.Host) string {
	found := ""
	for _, host := range hosts {
		for key := range host.Labels {
			if strings.HasSuffix(key, "rack") && (found == "" || cmp.Or(len(key)-len(found), strings.Compare(key, found)) < 0) {
				found = key
			}
		}
	}
	return cmp.Or(found, "rack")
}

func countCapacity(hosts []api.Host, tenants []api.Tenant, keys []string, trustsWipes bool) *capacity {
	c, byValue, byTenant := &capacity{Labels: map[string][]*capacityRow{}, Tenants: []*tenantRow{}}, map[[2]string]*capacityRow{}, map[string]*tenantRow{}
	uids := map[string]string{}
	for _, tenant := range tenants {
		byTenant[tenant.Name], uids[tenant.Name] = &tenantRow{Name: tenant.Name, Counted: tenant.Status.Hosts, MaxHosts: tenant.Spec.MaxHosts}, string(tenant.UID)
	}
	tenant := func(name string) *tenantRow {
		byTenant[name] = cmp.Or(byTenant[name], &tenantRow{Name: name})
		return byTenant[name]
	}
	for _, host := range hosts {
		only, usable := usableBy(&host, uids, trustsWipes)
		claim := host.Status.Claim
		switch {
		case claim != nil && claim.Standby:
			tenant(namespaceIn(claim.Cluster)).Standby++
		case claim != nil:
			tenant(namespaceIn(claim.Cluster)).Active++
		case usable && only != "":
			tenant(only).Reserved++
		}
		rows := []*capacityRow{&c.Total}
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			at := [2]string{key, host.Labels[key]}
			if byValue[at] == nil {
				byValue[at] = &capacityRow{Value: at[1]}
				c.Labels[key] = append(c.Labels[key], byValue[at])
			}
			rows = append(rows, byValue[at])
		}
		for _, row := range rows {
			switch {
			case claim != nil:
				row.Held++
			case !usable:
				row.Unavailable++
			case only != "":
				row.Reserved++
			default:
				row.Free, row.FreeCPU, row.FreeMemory = row.Free+1, row.FreeCPU+host.Status.Facts.CPU.Value(), row.FreeMemory+host.Status.Facts.Memory.Value()
			}
		}
	}
	for _, rows := range c.Labels {
		slices.SortFunc(rows, func(a, b *capacityRow) int { return strings.Compare(a.Value, b.Value) })
	}
	for _, name := range slices.Sorted(maps.Keys(byTenant)) {
		c.Tenants = append(c.Tenants, byTenant[name])
	}
	return c
}

func namespaceIn(key string) string {
	namespace, _, _ := strings.Cut(key, "/")
	return namespace
}

// usableBy reports whether a host can be claimed now, and names the only namespace that can, if so. uids are those of the Tenants.
func usableBy(host *api.Host, uids map[string]string, trustsWipes bool) (only string, usable bool) {
	status := &host.Status
	if status.Power == api.PowerOff && host.Spec.BMC == nil {
		// A viewer sees no BMC, but only one that works can have said that.
		host = host.DeepCopy()
		host.Spec.BMC, host.Status.Conditions = &api.BMC{}, append(host.Status.Conditions, metav1.Condition{Type: api.HostBMCReady, Status: metav1.ConditionTrue})
	}
	if !placement.IsUsable(host) || host.Spec.Drain {
		return "", false
	}
	served := status.LastServed
	if served == nil || trustsWipes {
		return host.Spec.Tenant, true
	}
	isSame := served.TenantUID == "" || served.TenantUID == uids[served.Namespace]
	return served.Namespace, !served.Mixed && isSame && cmp.Or(host.Spec.Tenant, served.Namespace) == served.Namespace
}

func (c *capacity) print(env *environment, keys []string) error {
	c.Total.Value = "(all)"
	for _, key := range keys {
		header := []string{strings.ToUpper(key), "FREE", "RESERVED", "HELD", "UNAVAILABLE", "FREE CPU", "FREE MEMORY"}
		if err := printRows(env.Out, "", header, append(slices.Clip(c.Labels[key]), &c.Total), func(r *capacityRow) []string {
			return []string{
				cmp.Or(r.Value, "(none)"), strconv.Itoa(r.Free), strconv.Itoa(r.Reserved), strconv.Itoa(r.Held), strconv.Itoa(r.Unavailable),
				strconv.FormatInt(r.FreeCPU, 10), fmt.Sprintf("%dGi", r.FreeMemory>>30),
			}
		}); err != nil {
			return err
		}
		fmt.Fprintln(env.Out)
	}
	return printRows(env.Out, "", []string{"TENANT", "ACTIVE", "STANDBY", "RESERVED", "QUOTA"}, c.Tenants, func(r *tenantRow) []string {
		quota := "none"
		if r.MaxHosts != nil {
			quota = fmt.Sprintf("%d/%d", r.Counted, *r.MaxHosts)
		}
		return []string{r.Name, strconv.Itoa(r.Active), strconv.Itoa(r.Standby), strconv.Itoa(r.Reserved), quota}
	})
}
