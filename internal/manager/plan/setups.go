package plan

import (
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
	"github.com/muster/muster/internal/text"
)

func tiersOf(setups *rollout.Setups, group string) map[protocol.Tier]*rollout.Setup {
	if group != api.ControlPlaneGroup {
		return map[protocol.Tier]*rollout.Setup{protocol.TierNode: &setups.Node}
	}
	return map[protocol.Tier]*rollout.Setup{protocol.TierAPI: &setups.API, protocol.TierControllers: &setups.Controllers, protocol.TierNode: &setups.Node}
}

// Wanted returns what each group should run, and the Options that this names.
func Wanted(view store.View, cluster *api.Cluster, allocation *record.Allocation) (map[string]rollout.Setups, map[string]*record.Options, error) {
	wanted, named := map[string]rollout.Setups{}, map[string]*record.Options{}
	for _, group := range cluster.InEffect().Groups() {
		var setups rollout.Setups
		tiers := tiersOf(&setups, group.Name)
		for _, tier := range protocol.Tiers() {
			setup := tiers[tier]
			if setup == nil {
				continue
			}
			options, err := OptionsOf(view, cluster, tier, group.Name)
			if err != nil {
				return nil, nil, err
			}
			if tier == protocol.TierAPI {
				options.Issuers = issuersOf(view, cluster, allocation)
			}
			if options.NeedNewAgent() {
				if old := record.OutdatedAgents(view, allocation, func(c record.Claim) bool { return c.Group == group.Name }); len(old) > 0 {
					return nil, nil, fmt.Errorf("the agent of %s is too old for the kubelet.config, runtimeHandlers or serviceAccounts of group %s. Have an administrator run `muster upgrade agents`",
						text.List(old), group.Name)
				}
			}
			if setup.Restarts = allocation.Restarts; group.Name != api.GatewaysGroup {
				setup.Version = allocation.Version
			}
			if digest := digestOfOptions(options); digest != "" {
				setup.Options = digest
				named[digest] = &record.Options{ObjectMeta: metav1.ObjectMeta{Namespace: allocation.Name, Name: digest}, Options: options}
			}
		}
		if authorities := record.Authorities.Get(view, allocation.Name); authorities != nil && group.Name == api.ControlPlaneGroup {
			setups.API.Keys = authorities.Keyring.Revision
		}
		wanted[group.Name] = setups
	}
	return wanted, named, nil
}

var noOptions = protocol.DigestOf(protocol.Options{})

// digestOfOptions is empty if there are none.
func digestOfOptions(options protocol.Options) string {
	if reflect.ValueOf(options).IsZero() {
		return ""
	}
	if digest := protocol.DigestOf(options); digest != noOptions {
		return digest
	}
	return ""
}

// setUp gives a node what its host has been told to run, which lags behind the spec during a rollout.
// It reports whether every record for that is there.
func (c *Cluster) setUp(node *protocol.Node, claim record.Claim) bool {
	if claim.Update() == lifecycle.Rebooting {
		node.Reboot = claim.Reboots
	}
	if claim.IsStandby() {
		if node.Release = filesFor(c.release, claim.Architecture, claim.Group == api.ControlPlaneGroup); claim.Group == api.GatewaysGroup {
			node.Release.Files = nil
		}
		return true
	}
	if claim.Reinstall.Halts() {
		node.Halt = claim.Reinstall.Number
	}
	node.Release.Version, node.Options, node.Restarts = claim.Runs.Node.Version, map[protocol.Tier]protocol.Options{}, map[protocol.Tier]int{}
	tiers := tiersOf(&claim.Runs, claim.Group)
	for _, tier := range protocol.Tiers() {
		setup := tiers[tier]
		if setup == nil {
			continue
		}
		release, options := record.Releases.Get(c.view, setup.Version), record.StoredOptions.Get(c.view, store.Key(c.allocation.Name, setup.Options))
		if release == nil && setup.Version != "" || options == nil && setup.Options != "" {
			return false
		}
		if release != nil {
			for _, file := range release.Spec.Files {
				if file.Architecture == claim.Architecture && protocol.TierOf(file.Name) == tier && !api.IsAddOn(file.Name) {
					node.Release.Files = append(node.Release.Files, file)
				}
			}
		}
		if options != nil {
			node.Options[tier] = options.Options
		}
		if setup.Restarts != 0 {
			node.Restarts[tier] = setup.Restarts
		}
	}
	return claim.IsSetUp()
}
