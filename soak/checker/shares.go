package checker

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

type tenant struct {
	Metadata metadata
	Spec     struct{ MaxHosts, MaxObjects *int }
}

type hostHistory struct{ Served *struct{ Namespace string } }

// stain is a tenant that has been root on a host. uid is empty for a namespace without a Tenant.
type stain struct{ namespace, uid string }

func (r *records) stainOf(namespace string) stain {
	return stain{namespace, cmp.Or(r.tenants[namespace], &tenant{}).Metadata.UID}
}

// checkReuse goes by what really ran on the host, and not by what the store remembers of it.
func (c *Checker) checkReuse(host string, plan Plan) {
	now := c.records.stainOf(plan.Namespace)
	switch last, used := c.stains[host]; {
	case used && !c.underRelease[plan.Claim] && (last.namespace != now.namespace || last.uid != "" && last.uid != now.uid):
		c.breach(7, "%s went from tenant %s to %s without being cleared", host, last.namespace, now.namespace)
	case !plan.Standby:
		c.stains[host] = now
		if b := c.bare[host]; b != nil {
			b.used = slices.Clone(b.disks)
		}
	}
}

// Clearing must be called before an administrator asks for a host to be cleared.
func (c *Checker) Clearing(host string) {
	c.see(func(at time.Time) {
		c.note(at, "%s is to be cleared", host)
		c.clearing[host] = true
	})
}

func (c *Checker) judgeHistory(_ offer, host string, before, after *hostHistory) {
	if before == nil || before.Served == nil || after != nil && after.Served != nil {
		return
	}
	switch b := c.bare[host]; {
	case c.clearing[host] || c.onRelease:
	case b == nil:
		c.breach(7, "%s was cleared of tenant %s without an administrator's word", host, before.Served.Namespace)
	case len(b.used) > 0:
		c.breach(7, "%s was cleared of tenant %s before its disks %v were erased", host, before.Served.Namespace, b.used)
	}
	c.seen["hosts cleared"]++
	delete(c.stains, host)
}

// checkMaxHosts judges an allocation that takes a host which its tenant did not keep from the others already.
func (c *Checker) checkMaxHosts(uid string, before, after *allocation) {
	r := &c.records
	namespace, _, _ := strings.Cut(after.Cluster, "/")
	limit, own := cmp.Or(r.tenants[namespace], &tenant{}).Spec.MaxHosts, r.stainOf(namespace)
	isFresh := func(m heldHost) bool {
		_, had := before.find(m.Claim)
		remembered := r.histories[m.Host] != nil && r.histories[m.Host].Served != nil
		return !had && !remembered
	}
	if limit == nil || !slices.ContainsFunc(after.Claims, isFresh) {
		return
	}
	c.seen["claims under a quota"]++
	staying, all, held := 0, 0, map[string]bool{}
	count := func(a *allocation, living bool) {
		for _, m := range a.Claims {
			if held[m.Host] = true; strings.HasPrefix(a.Cluster, namespace+"/") {
				if all++; living && m.Stage == "" && (!m.Kept || m.Replace == "") {
					staying++
				}
			}
		}
	}
	count(after, true)
	for other, a := range r.allocations {
		if other != uid {
			count(a, r.living(other) != nil)
		}
	}
	// A replacement may pass over idle hosts that are of no use, which the checker cannot tell.
	replaces := before != nil && slices.ContainsFunc(before.Claims, func(m heldHost) bool { return m.Replace != "" && m.Stage == "" && !m.Kept })
	for host, last := range c.stains {
		if last == own && !held[host] {
			if all++; !replaces {
				staying++
			}
		}
	}
	if staying > *limit || all > *limit+max(*limit, 3) {
		c.breach(12, "tenant %s has %d hosts, and %d with those that are leaving, where its maxHosts is %d", namespace, staying, all, *limit)
	}
}

// checkMaxObjects is for a Secret that is about to be created.
func (c *Checker) checkMaxObjects(path string) {
	namespace := strings.Split(path, "/")[1]
	limit, count := cmp.Or(c.records.tenants[namespace], &tenant{}).Spec.MaxObjects, 1
	for other := range c.records.revision {
		if strings.HasPrefix(other, "secrets/"+namespace+"/") {
			count++
		}
	}
	if limit != nil && count > *limit {
		c.breach(12, "tenant %s has %d Secrets, where its maxObjects is %d", namespace, count, *limit)
	}
}

// Withdrawn says that a client is about to write a path with a token whose end it was told of.
func (c *Checker) Withdrawn(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen["writes with an ended token"]++
	c.forbidden[path] = true
}

func (c *Checker) checkRights(w write) {
	if w.revision != 0 && c.forbidden[w.path] {
		c.breach(12, "%s was written with a token that had ended", w.path)
	}
	if strings.HasPrefix(w.path, "secrets/") && w.revision != 0 && c.records.revision[w.path] == 0 {
		c.checkMaxObjects(w.path)
	}
}
