package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/importer"
	"github.com/muster/muster/internal/placement"
)

// planSite is a private copy of a site, in which each planned cluster takes its hosts from the later ones.
type planSite struct {
	namespace string
	hosts     []*api.Host
	// online is false when there is no manager, and so no Releases or Clusters to know of.
	online bool
	// partial is true for a tenant, who sees no free hosts.
	partial  bool
	releases []api.Release
	clusters []api.Cluster
}

func onlinePlanSite(ctx context.Context, env *environment) (*planSite, error) {
	manager, err := env.client()
	if err != nil {
		return nil, fmt.Errorf("%w, or plan without a manager with --hosts", err)
	}
	site := &planSite{online: true}
	if site.namespace, err = env.namespace(); err != nil {
		return nil, err
	}
	hosts, err := manager.Hosts().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	releases, err := manager.Releases().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	clusters, err := manager.Clusters("").List(ctx, metav1.ListOptions{})
	if site.partial = apierrors.IsForbidden(err); site.partial {
		clusters, err = manager.Clusters(site.namespace).List(ctx, metav1.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	for i := range hosts.Items {
		site.hosts = append(site.hosts, &hosts.Items[i])
	}
	site.releases, site.clusters = releases.Items, clusters.Items
	return site, nil
}

func offlinePlanSite(env *environment, paths []string, options importer.Options, clusters []*api.Cluster) (*planSite, error) {
	inventory, err := readInventory(env, paths, options)
	if err != nil {
		return nil, err
	}
	if len(inventory.Hosts) == 0 {
		return nil, errors.New("--hosts names no host; the Cluster's file goes with -f")
	}
	var most api.Minimum
	for _, cluster := range clusters {
		for _, group := range cluster.Spec.Groups() {
			if group.Minimum.CPU.Cmp(most.CPU) > 0 {
				most.CPU = group.Minimum.CPU
			}
			if group.Minimum.Memory.Cmp(most.Memory) > 0 {
				most.Memory = group.Minimum.Memory
			}
		}
	}
	assumed := 0
	for _, host := range inventory.Hosts {
		status := &host.Status
		status.Phase, status.Address = api.HostAvailable, cmp.Or(host.Spec.Address, "found by the agent")
		status.Conditions = []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}}
		lacksCPU, lacksMemory := status.Facts.CPU.IsZero() && !most.CPU.IsZero(), status.Facts.Memory.IsZero() && !most.Memory.IsZero()
		if lacksCPU {
			status.Facts.CPU = most.CPU
		}
		if lacksMemory {
			status.Facts.Memory = most.Memory
		}
		if lacksCPU || lacksMemory {
			assumed++
		}
	}
	if assumed > 0 {
		fmt.Fprintf(env.ErrOut, "warning: the files give no size for %d of the hosts, which are taken to meet every minimum\n", assumed)
	}
	return &planSite{namespace: *env.kube.Namespace, hosts: inventory.Hosts}, nil
}

func (s *planSite) plan(cluster *api.Cluster) planReport {
	slices.SortFunc(s.hosts, func(a, b *api.Host) int { return cmp.Compare(a.Name, b.Name) })
	request := placement.Request{Cluster: cluster.Namespace + "/" + cluster.Name, Groups: cluster.Spec.Groups(), Hosts: s.hosts, Explain: true}
	if s.online {
		release, err := s.releaseFor(cluster)
		if err != nil {
			return newPlanReport(request, placement.Result{Message: err.Error()})
		}
		request.Architectures = release.Architectures()
	}
	for _, host := range s.hosts {
		if claim := host.Status.Claim; contends(host) && claim.Cluster == request.Cluster {
			request.Held = append(request.Held, placement.Assignment{Host: host.Name, Group: claim.Group, Standby: claim.Standby})
		}
	}
	result := placement.Place(request)
	for _, host := range s.hosts {
		if slices.ContainsFunc(result.Assignments, func(a placement.Assignment) bool { return a.Host == host.Name }) {
			host.Status.Phase = api.HostClaimed
		}
	}
	report := newPlanReport(request, result)
	report.addDepartures(request, result, cluster.Spec.Wipe.Volumes == api.VolumesErase)
	if report.Undecided = s.partial && !result.Feasible; report.Undecided {
		report.Rejected, report.Message = []placement.Rejection{}, fmt.Sprintf(
			"cluster %q needs hosts that it does not hold. A tenant cannot see the free ones, so only `muster apply` tells whether there are enough.", cluster.Name)
	}
	return report
}

// contends reports whether a claimed host may fill a place in its cluster's spec.
func contends(host *api.Host) bool {
	claim := host.Status.Claim
	return host.Status.Phase == api.HostClaimed && claim != nil &&
		(claim.Departure == "" || claim.Departure == api.DepartureSurplus && meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected))
}

// releaseFor returns the Release that the cluster names, or runs already, or else the newest.
func (s *planSite) releaseFor(cluster *api.Cluster) (*api.Release, error) {
	name := cluster.Spec.Version
	for _, existing := range s.clusters {
		if existing.Namespace == cluster.Namespace && existing.Name == cluster.Name {
			name = cmp.Or(name, existing.Status.Version)
		}
	}
	var (
		newest        *api.Release
		newestVersion *version.Version
	)
	for i, release := range s.releases {
		parsed, err := version.ParseSemantic(release.Name)
		if err == nil && (name == "" || name == release.Name) && (newest == nil || newestVersion.LessThan(parsed)) {
			newest, newestVersion = &s.releases[i], parsed
		}
	}
	if newest == nil {
		return nil, fmt.Errorf("cluster %q needs a Release that the site lacks. Run `muster release add %s`", cluster.Name, cmp.Or(name, "VERSION"))
	}
	return newest, nil
}
