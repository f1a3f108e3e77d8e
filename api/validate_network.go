package api

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Every Kubernetes version accepts a Service range of this many host bits.
const (
	minServiceBits = 3
	maxServiceBits = 20
)

// minBlockBits leaves a node's block its own address, a gateway, one pod and a broadcast address.
const minBlockBits = 2

// clusterRange is one well-formed entry of podCIDRs or serviceCIDRs.
type clusterRange struct {
	netip.Prefix
	path *field.Path
}

func (n *Network) validate(path *field.Path, nodes int64) field.ErrorList {
	pods, errs := parseClusterRanges(path.Child("podCIDRs"), n.PodCIDRs)
	services, serviceErrs := parseClusterRanges(path.Child("serviceCIDRs"), n.ServiceCIDRs)
	errs = append(errs, serviceErrs...)
	sameFamily := func(a, b clusterRange) bool { return a.Addr().Is4() == b.Addr().Is4() }
	if len(errs) == 0 && len(pods) > 0 && len(services) > 0 && !slices.EqualFunc(pods, services, sameFamily) {
		errs = append(errs, field.Invalid(path.Child("serviceCIDRs"), n.ServiceCIDRs, "must have the same IP families as podCIDRs, in the same order"))
	}
	for _, service := range services {
		errs = append(errs, validateServiceRange(service, pods)...)
	}
	errs = append(errs, n.validateNodeMask(path.Child("nodeMaskSize"), pods, nodes)...)
	errs = append(errs, n.Endpoint.validate(path.Child("endpoint"))...)
	errs = append(errs, n.CNI.validate(path.Child("cni"))...)
	return append(errs, n.KubeProxy.validate(path.Child("kubeProxy"))...)
}

func parseClusterRanges(path *field.Path, texts []string) (ranges []clusterRange, errs field.ErrorList) {
	if len(texts) > 2 {
		return nil, field.ErrorList{field.Invalid(path, len(texts), "takes at most two ranges, one for each IP family")}
	}
	for i, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		reserved := unroutableIn(prefix)
		var problem string
		switch {
		case err != nil:
			problem = "must be a CIDR, such as 10.128.0.0/16 or fd00:10::/56"
		case reserved != "":
			problem = fmt.Sprintf("holds %s addresses, which cannot be routed; use a private range", reserved)
		case len(ranges) > 0 && ranges[0].Addr().Is4() == prefix.Addr().Is4():
			problem = "is the second range of its IP family; give at most one for each"
		default:
			ranges = append(ranges, clusterRange{prefix.Masked(), path.Index(i)})
			continue
		}
		errs = append(errs, field.Invalid(path.Index(i), text, problem))
	}
	return ranges, errs
}

func validateServiceRange(service clusterRange, pods []clusterRange) field.ErrorList {
	var errs field.ErrorList
	width := service.Addr().BitLen()
	if bits := width - service.Bits(); bits < minServiceBits || bits > maxServiceBits {
		errs = append(errs, field.Invalid(service.path, service.String(),
			fmt.Sprintf("Kubernetes needs a Service range from /%d to /%d", width-maxServiceBits, width-minServiceBits)))
	}
	for _, pod := range pods {
		// A Service range may lie inside the pod range: nodes' blocks then avoid it.
		if pod.Overlaps(service.Prefix) && service.Bits() <= pod.Bits() {
			errs = append(errs, field.Invalid(service.path, service.String(), fmt.Sprintf("covers the pod range %s; move one of the two", pod.Prefix)))
		}
	}
	return errs
}

func (n *Network) validateNodeMask(path *field.Path, pods []clusterRange, nodes int64) field.ErrorList {
	var errs field.ErrorList
	for _, family := range []struct {
		name        string
		width, mask int
	}{{"ipv4", 32, int(n.NodeMask().IPv4)}, {"ipv6", 128, int(n.NodeMask().IPv6)}} {
		if family.mask < 8 || family.mask > family.width-minBlockBits {
			errs = append(errs, field.Invalid(path.Child(family.name), family.mask, fmt.Sprintf("must be a prefix length from 8 to %d", family.width-minBlockBits)))
			continue
		}
		for _, pod := range pods {
			var blocks int64
			if spare := family.mask - pod.Bits(); spare >= 0 {
				blocks = 1 << min(spare, 62)
			}
			if pod.Addr().BitLen() == family.width && blocks < max(nodes, 1) {
				errs = append(errs, field.Invalid(pod.path, pod.String(), fmt.Sprintf(
					"holds %d node blocks of /%d, and the cluster needs %d; use a larger range, or raise %s", blocks, family.mask, max(nodes, 1), path.Child(family.name))))
			}
		}
	}
	return errs
}

func (p Provider) validate(path *field.Path) field.ErrorList {
	return validateChoice(path, p, ProviderBuiltin, ProviderNone)
}

// unroutableIn names a kind of address in prefix that no other host can reach, if there is one.
func unroutableIn(prefix netip.Prefix) string {
	for _, reserved := range unroutable {
		if reserved.prefix.Overlaps(prefix) {
			return reserved.name
		}
	}
	return ""
}
