package plan

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// addOnRelease returns the Release whose add-ons run. They follow the oldest API server, and so keep to the maintenance window.
func (c *Cluster) addOnRelease() *api.Release {
	oldest := ""
	for _, claim := range c.allocation.Claims {
		if runs := claim.Runs.API.Version; claim.ServesAPI() && claim.IsSetUp() && (oldest == "" || api.CompareVersions(runs, oldest) < 0) {
			oldest = runs
		}
	}
	return cmp.Or(record.Releases.Get(c.view, oldest), c.release)
}

// addOnName returns what hosts call a file of that Release, or "" if it lacks it.
func (c *Cluster) addOnName(file string) string {
	var digests []string
	if c.addOnsFrom != nil && c.view.Format() >= record.TrafficFormat {
		for _, has := range c.addOnsFrom.Spec.Files {
			if has.Name == file {
				digests = append(digests, has.Digest)
			}
		}
	}
	if len(digests) == 0 {
		return ""
	}
	slices.Sort(digests)
	return file + "-" + protocol.DigestOf(digests)
}

// AddOns returns the steward's orders. An add-on that the Release lacks is left as it is.
func (c *Cluster) AddOns() (orders protocol.AddOns) {
	spec := c.cluster.InEffect()
	if program := c.addOnName(api.FileMetricsServer); program != "" && spec.Metrics == api.ProviderNone {
		orders.Metrics.Remove = true
	} else {
		orders.Metrics.Program = program
	}
	if program := c.addOnName(api.FileTraefik); program != "" && spec.Ingress.Enabled {
		orders.Ingress = protocol.AddOn{Program: program, Definitions: c.addOnName(api.FileGatewayAPI), Ports: spec.Ingress.Ports}
	} else {
		orders.Ingress.Remove = program != ""
	}
	return orders
}

// completeSteward comes after the plan's digest is made. An add-on that is off goes even if the Release lacks it, since the one before may have had it.
func (c *Cluster) completeSteward(node *protocol.Node) {
	if steward := node.Steward; steward != nil && c.view.Format() >= record.TrafficFormat {
		steward.AddOns.Metrics.Remove, steward.AddOns.Ingress.Remove = c.cluster.InEffect().Metrics == api.ProviderNone, !c.cluster.InEffect().Ingress.Enabled
		// Naming another steward writes the allocation.
		steward.Revision, _ = strconv.ParseUint(c.allocation.ResourceVersion, 10, 64)
	}
}

// addOnFiles returns those that a host may come to need: Traefik on any node, and the rest on the control plane.
func (c *Cluster) addOnFiles(claim record.Claim) (files []protocol.AddOnFile) {
	if c.addOns == nil {
		c.addOns = new(c.AddOns())
	}
	names := map[string]string{api.FileTraefik: c.addOns.Ingress.Program}
	if claim.IsControlPlane() {
		names[api.FileMetricsServer], names[api.FileGatewayAPI] = c.addOns.Metrics.Program, c.addOns.Ingress.Definitions
	}
	for _, file := range c.addOnsFrom.Spec.Files {
		if names[file.Name] != "" && file.Architecture == claim.Architecture && claim.IsNode() {
			files = append(files, protocol.AddOnFile{Name: names[file.Name], Digest: file.Digest})
		}
	}
	return files
}
