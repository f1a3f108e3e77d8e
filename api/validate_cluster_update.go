package api

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ValidateUpdate is Validate, and refuses what cannot change once the cluster holds hosts.
// Writing down a default, or a value that status has pinned, is no change.
func (c *Cluster) ValidateUpdate(old *Cluster) field.ErrorList {
	errs := c.Validate()
	if old.Status.Version == "" {
		return errs
	}
	keep := func(same bool, path *field.Path, current any) {
		if !same {
			errs = append(errs, field.Forbidden(path, fmt.Sprintf(
				"cannot change once the cluster holds hosts; keep it as it is (%v), or make a new cluster", current)))
		}
	}
	spec, status := field.NewPath("spec"), &old.Status
	if wanted := c.InEffect().Version; wanted != old.InEffect().Version && versionPattern.MatchString(wanted) {
		if why := VersionObjection(status.Version, cmp.Or(status.UpgradingTo, status.Version), wanted); why != "" {
			errs = append(errs, field.Forbidden(spec.Child("version"), fmt.Sprintf("the cluster cannot move to %s: %s", wanted, why)))
		}
	}

	network, is, was := spec.Child("network"), &c.InEffect().Network, &old.InEffect().Network
	sameRanges := func(is, was, pinned []string) bool {
		return slices.Equal(is, was) || len(is) > 0 && slices.Equal(is, pinned)
	}
	keep(sameRanges(is.PodCIDRs, was.PodCIDRs, status.PodCIDRs), network.Child("podCIDRs"), status.PodCIDRs)
	keep(sameRanges(is.ServiceCIDRs, was.ServiceCIDRs, status.ServiceCIDRs), network.Child("serviceCIDRs"), status.ServiceCIDRs)
	keep(is.NodeMask().IPv4 == was.NodeMask().IPv4, network.Child("nodeMaskSize", "ipv4"), was.NodeMask().IPv4)
	keep(is.NodeMask().IPv6 == was.NodeMask().IPv6, network.Child("nodeMaskSize", "ipv6"), was.NodeMask().IPv6)
	keep(is.APIPort() == was.APIPort(), network.Child("endpoint", "port"), was.APIPort())
	wanted := is.Endpoint.WantedMode()
	keep(wanted == was.Endpoint.WantedMode() || wanted == status.EndpointMode, network.Child("endpoint", "mode"), status.EndpointMode)
	if status.EndpointMode == EndpointFloating {
		keep(is.Endpoint.Address == was.Endpoint.Address || is.Endpoint.Address == "" || slices.Contains(status.Addresses, is.Endpoint.Address),
			network.Child("endpoint", "address"), status.Addresses)
	}
	provider := func(p Provider) Provider { return cmp.Or(p, ProviderBuiltin) }
	keep(provider(is.CNI) == provider(was.CNI), network.Child("cni"), provider(was.CNI))
	keep(provider(is.KubeProxy) == provider(was.KubeProxy), network.Child("kubeProxy"), provider(was.KubeProxy))
	return errs
}
