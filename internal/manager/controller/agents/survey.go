package agents

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// fleet is the hosts that an upgrade is about, each accounted for once.
type fleet struct {
	upgrade         *record.AgentUpgrade
	hosts, upgraded int
	trying, ready   []*api.Host
	silent, paused  []string
	frozen          []string
	// foreign hosts have an architecture without a binary.
	foreign []string
	// proven are the architectures on which the new binary runs somewhere.
	proven map[string]bool
}

func isUpgraded(upgrade *record.AgentUpgrade, host *api.Host) bool {
	outcome := host.Status.Upgrade
	return outcome != nil &&
		(outcome.Order == upgrade.Order && outcome.Problem == "" || outcome.Digest != "" && outcome.Digest == upgrade.DigestFor(host.Status.Facts.Architecture))
}

func survey(view store.View, upgrade *record.AgentUpgrade) *fleet {
	f := &fleet{upgrade: upgrade, proven: map[string]bool{}}
	for host := range record.Hosts.All(view) {
		architecture := host.Status.Facts.Architecture
		// A host that is enrolled later brings its own binary, which may be newer still.
		if architecture == "" || host.CreationTimestamp.After(upgrade.CreationTimestamp.Time) || record.Identities.Get(view, host.Name) == nil {
			continue
		}
		if upgrade.DigestFor(architecture) == "" {
			f.foreign = append(f.foreign, host.Name)
			continue
		}
		f.hosts++
		var cluster *api.Cluster
		if claim := host.Status.Claim; claim != nil {
			cluster = record.Clusters.Get(view, claim.Cluster)
		}
		switch {
		case isUpgraded(upgrade, host):
			f.upgraded, f.proven[architecture] = f.upgraded+1, true
		case slices.Contains(upgrade.Trying, host.Name):
			f.trying = append(f.trying, host)
		case record.Held(view, cluster) || record.IsUnverified(view, host.Name):
			f.frozen = append(f.frozen, host.Name)
		case !record.IsConnected(host):
			f.silent = append(f.silent, host.Name)
		case cluster != nil && cluster.Spec.Paused:
			f.paused = append(f.paused, host.Name)
		default:
			f.ready = append(f.ready, host)
		}
	}
	return f
}

// next picks the hosts that go now. Idle ones go first, and the first of an architecture goes alone. A cluster
// lends one control-plane host and one gateway at a time, since nothing restarts a host's programs during a trial that hangs.
func (f *fleet) next() (names []string) {
	busy := map[string]bool{}
	for _, host := range f.trying {
		for _, lane := range f.lanesOf(host) {
			busy[lane] = true
		}
	}
	for _, claimed := range []bool{false, true} {
		for _, host := range f.ready {
			if len(f.trying)+len(names) >= f.upgrade.AtOnce {
				return names
			}
			lanes := f.lanesOf(host)
			if claimed != (host.Status.Claim != nil) || slices.ContainsFunc(lanes, func(lane string) bool { return busy[lane] }) {
				continue
			}
			for _, lane := range lanes {
				busy[lane] = true
			}
			names = append(names, host.Name)
		}
	}
	return names
}

// lanesOf names the sets that a host is in, of each of which one host goes at a time.
func (f *fleet) lanesOf(host *api.Host) (lanes []string) {
	if architecture := host.Status.Facts.Architecture; !f.proven[architecture] {
		lanes = append(lanes, architecture)
	}
	if claim := host.Status.Claim; claim != nil && (claim.Group == api.ControlPlaneGroup || claim.Group == api.GatewaysGroup) {
		lanes = append(lanes, claim.Cluster+"/"+claim.Group)
	}
	return lanes
}

func (f *fleet) describe() api.AgentUpgrade {
	u := f.upgrade
	described := api.AgentUpgrade{ID: u.Order, Binaries: u.Binaries, Hosts: f.hosts, Upgraded: f.upgraded}
	var parts []string
	say := func(hosts []string, format string) {
		if len(hosts) > 0 {
			parts = append(parts, fmt.Sprintf(format, text.List(hosts)))
		}
	}
	switch {
	case u.Stopped != "":
		described.State, parts = api.AgentUpgradeStopped, []string{u.Stopped + ". To go on, run `muster upgrade agents` again"}
	case u.Done || f.upgraded == f.hosts:
		described.State = api.AgentUpgradeDone
	case len(f.trying)+len(f.ready) > 0:
		described.State = api.AgentUpgradeRunning
		say(u.Trying, "trying the new binary on %s")
	default:
		described.State = api.AgentUpgradeWaiting
		say(f.frozen, "%s will follow once the restored site has resumed")
		say(f.silent, "%s will follow on answering again")
		say(f.paused, "%s will follow once their cluster is no longer paused")
	}
	if described.State != api.AgentUpgradeRunning {
		say(f.foreign, "no --binary was given for the architecture of %s")
	}
	described.Message = strings.Join(parts, "; ")
	return described
}
