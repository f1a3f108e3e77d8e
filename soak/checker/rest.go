package checker

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	// unblocked are the reasons for which time alone is the next step.
	unblocked = []string{"Progressing", "Deleting", "WaitingForHosts", "WaitingForCluster", "RepairPending", "Soaking"}
	nextStep  = regexp.MustCompile("`muster |(?i:\\b(check|bring|mend|lower|raise|add|wait|correct|create|make|choose|change|give|delete|remove|uncordon|have an administrator)\\b)")
)

func (c *Checker) checkSaid(object string, all conditions) {
	for _, said := range all {
		switch {
		case said.Status == "True":
		case said.Reason == "" || said.Message == "":
			c.breach(9, "%s is not %s and does not say why", object, said.Type)
		case !slices.Contains(unblocked, said.Reason) && !nextStep.MatchString(said.Message):
			c.breach(9, "%s is %s and names no next step: %s", object, said.Reason, said.Message)
		}
	}
}

// Unsettled returns all that keeps the site from matching its specs. Every host must be well.
func (c *Checker) Unsettled() (open []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, claims := &c.records, map[string]string{}
	c.judgeSights(cmp.Or(c.firstOffers[uint64(len(c.logged)+1)], time.Now()))
	add := func(format string, args ...any) { open = append(open, fmt.Sprintf(format, args...)) }
	for uid, a := range r.allocations {
		if r.living(uid) == nil {
			add("the deleted cluster %s still holds %+v", a.Cluster, a.Claims)
		}
		for _, m := range a.Claims {
			claims[m.Host] = m.Claim
		}
	}
	for key, cluster := range r.clusters {
		if why := c.unmet(cluster); why != "" {
			add("cluster %s %s; its conditions are %+v", key, why, cluster.Status.Conditions)
		}
	}
	open = append(open, c.unsettledFleets()...)
	for key, app := range r.apps {
		ready, cluster := app.Status.Conditions.of("Ready"), r.clusters[app.cluster()]
		placed := cluster != nil && r.allocations[cluster.Metadata.UID] != nil
		if app.Metadata.DeletionTimestamp != "" || ready.ObservedGeneration != app.Metadata.Generation || placed != (ready.Status == "True") {
			add("app %s is %+v, %+v", key, app.Metadata, ready)
		}
	}
	for name, h := range r.hosts {
		phase, shown := "Available", ""
		if claims[name] != "" {
			phase = "Claimed"
		}
		if h.Status.Claim != nil {
			shown = h.Status.Claim.UID
		}
		if h.Status.Phase != phase || shown != claims[name] || c.held[name].Claim != claims[name] || h.Status.Conditions.of("Connected").Status != "True" {
			add("host %s has the claim %q, holds %q, and shows %+v", name, claims[name], c.held[name].Claim, h.Status)
		}
	}
	for name, p := range r.powers {
		for _, order := range p.Orders {
			if order.Result == "" && order.Failure == "" {
				add("host %s has the open order %+v", name, order)
			}
		}
	}
	slices.Sort(open)
	return open
}

func (c *Checker) unmet(cluster *cluster) string {
	a, ready, rolledOut := c.records.allocations[cluster.Metadata.UID], cluster.Status.Conditions.of("Ready"), cluster.Status.Conditions.of("RolledOut")
	needs := 0
	for _, group := range cluster.sizes() {
		needs += group.Count + group.Standby
	}
	switch {
	case cluster.Metadata.DeletionTimestamp != "":
		return "is not gone"
	case needs > len(c.records.hosts):
		if a != nil || ready.Reason != "Unschedulable" || !strings.Contains(ready.Message, cluster.Metadata.Name) {
			return "cannot fit, and must hold nothing and say so"
		}
		return ""
	case a == nil:
		return "has no hosts"
	case ready.Status != "True" || rolledOut.Status != "True" || rolledOut.ObservedGeneration != cluster.Metadata.Generation:
		return "is not rolled out"
	case !maps.Equal(a.sizes(), cluster.sizes()):
		return fmt.Sprintf("has %v and needs %v", a.sizes(), cluster.sizes())
	}
	for _, m := range a.Claims {
		// All of a cluster's groups have the same image.
		if b, groups := c.bare[m.Host], cluster.inEffect().Workers; b != nil && len(groups) > 0 && groups[0].Image != "" && groups[0].Image != b.image {
			return fmt.Sprintf("runs the image %s on %s", b.image, m.Host)
		}
		for program, version := range c.held[m.Host].Versions {
			if version != cluster.inEffect().Version {
				return fmt.Sprintf("runs %s %s on %s", program, version, m.Host)
			}
		}
	}
	return ""
}

// lasting are the kinds of record that a site without clusters, apps and snapshots may have.
var lasting = strings.Fields("sites settings members tokens identities hosts links powers bmcsecrets secrets releases pools cursors events " +
	"tenants hosthistories tenantmigrations loginmigrations sitekeys keyholders siteconfigs images installs clustertemplates templaterollouts templaterevisions templatesecrets")

// Leaks returns the records that only a cluster, an app or a snapshot would account for.
func (c *Checker) Leaks() (paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(c.records.revision)) {
		if kind, _, _ := strings.Cut(path, "/"); !slices.Contains(lasting, kind) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Seen counts what the history held, to show that the rules had something to judge.
func (c *Checker) Seen() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.seen)
}
