package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

func announcement(bgp bool) api.Announcement {
	if bgp {
		return api.AnnounceBGP
	}
	return api.AnnounceL2
}

func (s *survey) describeTraffic() {
	cluster, status := s.cluster, &s.cluster.Status
	if status.Announce, status.ServiceAddresses = "", nil; s.allocation.Routed {
		status.Announce = api.AnnounceBGP
	}
	for _, held := range s.allocation.Addresses.Held {
		status.ServiceAddresses = append(status.ServiceAddresses,
			api.ServiceAddress{Address: held.Address.String(), Service: held.Service, Announce: announcement(held.BGP), Released: held.Released})
	}
	s.announced().setOrRemove(cluster, api.ClusterAnnounced)
	s.returned().setOrRemove(cluster, api.ClusterAddressesReturned)

	orders := s.plans.AddOns()
	var metrics, ingress verdict
	if cluster.InEffect().Metrics == api.ProviderBuiltin || orders.Metrics.Program != "" {
		metrics = s.judgeAddOn(api.FileMetricsServer, orders.Metrics, s.report.Metrics)
	}
	if cluster.InEffect().Ingress.Enabled {
		ingress = s.judgeAddOn(api.FileTraefik, orders.Ingress, s.report.Ingress)
	}
	metrics.setOrRemove(cluster, api.ClusterMetricsReady)
	ingress.setOrRemove(cluster, api.ClusterIngressReady)
	if !cluster.InEffect().Ingress.Enabled || s.report.Ingress.Reason != "" {
		status.IngressAddresses = nil
		for _, address := range s.report.Ingress.Addresses {
			status.IngressAddresses = append(status.IngressAddresses, address.String())
		}
	}
}

func (s *survey) judgeAddOn(file string, order protocol.AddOn, report protocol.AddOnReport) verdict {
	switch steward := s.allocation.ClaimOn(s.allocation.Steward); {
	case order.Program == "" && s.cluster.Status.Version != s.allocation.Version && s.allocation.Uses(s.cluster.Status.Version):
		return verdict{reason: api.ReasonProgressing, message: "waiting for the upgrade to " + s.allocation.Version}
	case order.Program == "":
		return verdict{reason: api.ReasonNotInRelease, message: fmt.Sprintf(
			"Release %s has no %s. Have an administrator run `muster release add` for a revision with it, and move the cluster there with `muster upgrade %s %s`",
			s.allocation.Version, file, text.Ref(s.allocation.Cluster), api.KubernetesOf(s.allocation.Version))}
	case steward != nil && record.HasOutdatedAgent(s.view, *steward):
		return verdict{reason: api.ReasonRefused, message: fmt.Sprintf("the agent of %s is too old to run %s. Have an administrator run `muster upgrade agents`", steward.Host, file)}
	case report.Reason == "" || report.Program != order.Program:
		return verdict{reason: api.ReasonProgressing, message: "waiting for the cluster's API to take " + file}
	case report.Reason == protocol.ReasonGivenWay:
		return verdict{}
	}
	return verdict{reason: report.Reason, message: report.Message}
}

func (s *survey) returned() verdict {
	var released []string
	for _, held := range s.allocation.Addresses.Held {
		if held.Released {
			released = append(released, held.Address.String())
		}
	}
	if len(released) == 0 {
		return verdict{}
	}
	hosts := s.plans.Unconfirmed()
	silent := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return record.IsConnected(record.Hosts.Get(s.view, host)) })
	switch {
	case len(silent) > 0:
		return verdict{reason: api.ReasonHostSilent, message: fmt.Sprintf("%s cannot be given again while %s is silent and may still announce it. "+
			"Bring the host back, or have an administrator run `muster host forget %s`", text.List(released), text.List(silent), text.Arguments(silent))}
	case len(hosts) > 0:
		return verdict{reason: api.ReasonProgressing, message: fmt.Sprintf("%s comes free once these hosts have done all of their plans: %s", text.List(released), text.List(hosts))}
	}
	return verdict{}
}

// sessionTrouble says what keeps a host from announcing by BGP, in the family of an address or, for the invalid one, to any of its peers.
func (s *survey) sessionTrouble(claim record.Claim, address netip.Addr) string {
	host := record.Hosts.Get(s.view, claim.Host)
	switch {
	case !record.IsConnected(host):
		return claim.Host + " is silent"
	case record.HasOutdatedAgent(s.view, claim):
		return fmt.Sprintf("the agent of %s is too old for BGP. Have an administrator run `muster upgrade agents`", claim.Host)
	}
	trouble, peered := "", false
	for _, router := range s.plans.RoutersOf(claim) {
		if address.IsValid() && router.Address.Is4() != address.Is4() {
			continue
		}
		session := api.BGPSession{Cause: "it is being set up"}
		if i := slices.IndexFunc(host.Status.BGP, func(has api.BGPSession) bool { return has.Peer == router.Address.String() }); i >= 0 {
			session = host.Status.BGP[i]
		}
		if peered = true; session.Established && address.IsValid() {
			return ""
		} else if !session.Established {
			trouble = cmp.Or(trouble, fmt.Sprintf("the session of %s with %s is down: %s", claim.Host, router.Address, session.Cause))
		}
	}
	if !peered {
		return fmt.Sprintf("%s has no BGP peer. Have an administrator add one to the SiteConfig's spec.bgp", claim.Host)
	}
	return trouble
}

// unserved names an address that goes by ARP or NDP, and that no node could answer for.
func (s *survey) unserved() string {
	for _, held := range s.allocation.Addresses.Live() {
		isNear := func(c record.Claim) bool {
			return c.IsNode() && c.IsActive() && slices.ContainsFunc(c.Addresses, func(own netip.Prefix) bool { return own.Contains(held.Address) })
		}
		switch {
		case held.BGP:
		case !slices.ContainsFunc(s.allocation.Claims, isNear):
			return fmt.Sprintf("no node is left in the subnet of %s, which Service %s has. Add one there, or give it another address", held.Address, held.Service)
		case !slices.ContainsFunc(s.allocation.Claims, func(c record.Claim) bool { return isNear(c) && !record.HasOutdatedAgent(s.view, c) }):
			return fmt.Sprintf("the agents in the subnet of %s are too old to announce it. Have an administrator run `muster upgrade agents`", held.Address)
		}
	}
	return ""
}

func (s *survey) announced() verdict {
	if why := s.unserved(); why != "" {
		return verdict{reason: api.ReasonRefused, message: why}
	}
	if !s.allocation.UsesBGP() {
		return verdict{}
	}
	var troubles []string
	for _, claim := range s.allocation.Claims {
		if claim.IsActive() && s.plans.Speaks(claim) {
			if trouble := s.sessionTrouble(claim, netip.Addr{}); trouble != "" {
				troubles = append(troubles, trouble)
			}
		}
	}
	switch len(troubles) {
	case 0:
		return verdict{reason: api.ReasonReady, message: "every BGP session is established"}
	case 1:
		return verdict{reason: api.ReasonSessionDown, message: troubles[0]}
	}
	return verdict{reason: api.ReasonSessionDown, message: fmt.Sprintf("%d hosts lack a session, and each Host's status.bgp says why. For one, %s", len(troubles), troubles[0])}
}

// announcesFront reports whether a host that forwards can draw the floating address to itself.
func (s *survey) announcesFront(claim record.Claim) bool {
	return !s.allocation.Routed || s.sessionTrouble(claim, s.allocation.Floating) == ""
}

// reachable passes on the verdict of Ready, unless no host announces the cluster's address.
func (s *survey) reachable(ready verdict) verdict {
	if !ready.holds() || !s.allocation.Routed {
		return ready
	}
	trouble := ""
	for _, candidate := range s.plans.Front().Candidates {
		own := s.sessionTrouble(*s.allocation.ClaimOn(candidate.Name), s.allocation.Floating)
		if own == "" {
			return ready
		}
		trouble = cmp.Or(trouble, own)
	}
	return verdict{reason: api.ReasonProgressing, message: fmt.Sprintf("no host announces %s: %s", s.allocation.Floating, trouble)}
}
