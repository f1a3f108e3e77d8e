package fleet

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// A tenant may be root on a host, so nothing that an agent says is trusted. These functions bound it before it can reach the store or a terminal.

func boundText(text string) string { return clip(text, 1000) }

func boundName(text string) string { return clip(text, 128) }

func clip(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func first[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }

func boundHardware(hardware protocol.Hardware) protocol.Hardware {
	hardware.FirmwareUUID, hardware.MACs = boundName(hardware.FirmwareUUID), first(hardware.MACs, 64)
	for i, mac := range hardware.MACs {
		hardware.MACs[i] = boundName(mac)
	}
	return hardware
}

// BoundFacts returns what may be stored of an agent's or an installer's facts: at most about 80 KiB. It leaves its argument as it is.
func BoundFacts(facts api.HostFacts) api.HostFacts {
	for _, name := range []*string{&facts.Architecture, &facts.OS, &facts.Kernel, &facts.AgentVersion, &facts.Vendor, &facts.Model, &facts.Serial} {
		*name = boundName(*name)
	}
	facts.Lacks = slices.DeleteFunc(api.RuntimePrograms(false), func(name string) bool { return !slices.Contains(facts.Lacks, name) })
	if len(facts.Lacks) == 0 {
		facts.Lacks = nil
	}
	facts.Disks, facts.NICs = boundDisks(facts.Disks), boundNICs(facts.NICs)
	facts.Accelerators = append([]api.Accelerator(nil), first(facts.Accelerators, 16)...)
	for i, kind := range facts.Accelerators {
		facts.Accelerators[i] = api.Accelerator{Vendor: clip(kind.Vendor, 64), Model: clip(kind.Model, 64), Count: min(max(kind.Count, 1), 1024)}
	}
	return facts
}

// boundDisks takes the local disks first, since a SAN may show hundreds.
func boundDisks(disks []api.Disk) (bounded []api.Disk) {
	const mostDisks = 128
	for _, local := range []bool{true, false} {
		for _, disk := range disks {
			if disk.IsLocal() != local || len(bounded) == mostDisks {
				continue
			}
			disk.Name, disk.Model, disk.Serial, disk.WWN, disk.Path = clip(disk.Name, 32), clip(disk.Model, 48), clip(disk.Serial, 64), clip(disk.WWN, 48), clip(disk.Path, 80)
			if disk.SectorSize = max(disk.SectorSize, 0); disk.Size.Sign() < 0 {
				disk.Size = resource.Quantity{}
			}
			bounded = append(bounded, disk)
		}
	}
	return bounded
}

func boundNICs(nics []api.NIC) (bounded []api.NIC) {
	for _, nic := range first(nics, 64) {
		nic.Name, nic.MAC, nic.SpeedMbps = clip(nic.Name, 16), api.CanonicalMAC(nic.MAC), max(nic.SpeedMbps, 0)
		if n := nic.Neighbor; n != nil {
			nic.Neighbor = &api.Neighbor{System: boundName(n.System), Port: clip(n.Port, 64)}
		}
		if nic.MAC != "" {
			bounded = append(bounded, nic)
		}
	}
	return bounded
}

func boundReport(r *protocol.Report) *protocol.Report {
	for _, name := range []*string{&r.Claim, &r.Wiped, &r.WipedFrom, &r.Installed, &r.Cached} {
		*name = boundName(*name)
	}
	r.Facts = BoundFacts(r.Facts)
	r.Addresses = first(slices.DeleteFunc(r.Addresses, func(p netip.Prefix) bool { return !p.IsValid() || !p.Addr().IsGlobalUnicast() }), 2)
	boundNetwork(r.Network, r.Addresses)
	boundHolding(r.Holding)
	boundUpkeep(r)
	boundEtcd(r)
	boundTraffic(r)
	r.Failed = first(r.Failed, 16)
	for i, check := range r.Failed {
		r.Failed[i] = api.HostCheck{Name: boundName(check.Name), Severity: api.CheckFailed, Found: boundText(check.Found), Fix: boundText(check.Fix)}
	}
	if p := r.Progress; p != nil {
		p.Step, p.Plan, p.Problem = boundName(p.Step), boundName(p.Plan), boundText(p.Problem)
		// The name goes into a command that an administrator may paste into a shell.
		if len(validation.IsDNS1123Label(p.Program)) > 0 {
			p.Program = ""
		}
	}
	if c := r.Cluster; c != nil {
		c.Plan, c.Problem, c.Nodes = boundName(c.Plan), boundText(c.Problem), first(c.Nodes, 2*api.MaxClusterHosts)
		c.Broken = boundText(c.Broken)
		c.Apps, c.Balanced = boundApps(c.Apps), first(c.Balanced, 4096)
		for i := range c.Balanced {
			c.Balanced[i].Protocol = api.Protocol(boundName(string(c.Balanced[i].Protocol)))
		}
		boundVolumes(c.Volumes)
		boundLoad(c.Load)
		c.Overrides = first(c.Overrides, 64)
		for i, override := range c.Overrides {
			c.Overrides[i] = protocol.Override{Node: boundName(override.Node), Why: clip(override.Why, 300)}
		}
		if e := c.Etcd; e != nil {
			e.Problem, e.SnapshotProblem, e.Members = boundText(e.Problem), boundText(e.SnapshotProblem), first(e.Members, 32)
			for i := range e.Members {
				e.Members[i].Host = boundName(e.Members[i].Host)
			}
		}
		// The first few have room for a command with long names.
		room := 16 << 10
		for i := range c.Nodes {
			node := &c.Nodes[i]
			node.Name, node.Why = boundName(node.Name), clip(node.Why, min(max(room, 400), 800))
			room -= len(node.Why)
			node.PodCIDRs = first(slices.DeleteFunc(node.PodCIDRs, func(p netip.Prefix) bool { return !p.IsValid() }), 2)
		}
	}
	return r
}

// boundNetwork also leaves out the host's main addresses, which are stored already.
func boundNetwork(network *protocol.HostNetwork, main []netip.Prefix) {
	if network == nil {
		return
	}
	network.Own = slices.DeleteFunc(network.Own, func(own netip.Addr) bool {
		return slices.ContainsFunc(main, func(p netip.Prefix) bool { return p.Addr() == own })
	})
	for _, list := range []*[]netip.Addr{&network.Routers, &network.Managers, &network.Resolvers, &network.Own} {
		*list = first(slices.DeleteFunc(*list, func(a netip.Addr) bool { return !a.IsGlobalUnicast() || a.Zone() != "" }), 16)
	}
}

func boundVolumes(volumes *protocol.VolumesReport) {
	if volumes == nil {
		return
	}
	const longestClaim = 36
	maps.DeleteFunc(volumes.Hosts, func(claim string, _ protocol.TiedVolumes) bool { return len(claim) > longestClaim })
	// No steward knows of more hosts, and which of them to leave out cannot be told. So the last report stands.
	if len(volumes.Hosts) > 2*api.MaxClusterHosts {
		*volumes = protocol.VolumesReport{}
	}
	for claim, tied := range volumes.Hosts {
		tied.Names = first(tied.Names, protocol.NamesPerHost(len(volumes.Hosts)))
		for i, name := range tied.Names {
			tied.Names[i] = boundName(name)
		}
		volumes.Hosts[claim] = tied
	}
}

var appReasons = []string{
	api.ReasonReady, api.ReasonUnschedulable, api.ReasonImageMissing, api.ReasonCrashLoop, api.ReasonConflict, api.ReasonRefused,
}

func boundApps(apps []protocol.AppReport) []protocol.AppReport {
	apps = first(apps, api.MaxClusterApps)
	for i := range apps {
		app := &apps[i]
		app.UID, app.Digest, app.Message = clip(app.UID, 36), clip(app.Digest, 32), clip(app.Message, protocol.MaxAppMessage)
		app.Addresses = first(slices.DeleteFunc(app.Addresses, func(a netip.Addr) bool { return !a.IsGlobalUnicast() || a.Zone() != "" }), 2)
		app.ReadyReplicas = max(app.ReadyReplicas, 0)
		if !slices.Contains(appReasons, app.Reason) {
			app.Reason = api.ReasonProgressing
		}
	}
	return apps
}
