package checker

import (
	"slices"
	"time"
)

// Only fields that no client can write are judged here: any manager may store what a client asks of it.

func (r *records) leader() string {
	for name, m := range r.managers {
		if m.Status.Leader {
			return name
		}
	}
	return ""
}

func (r *records) ownerOf(cluster string) string {
	for name, m := range r.managers {
		if slices.Contains(m.Status.Clusters, cluster) {
			return name
		}
	}
	return r.leader()
}

func (r *records) judgeOf(host string) string {
	if l := r.links[host]; l != nil && r.managers[l.Manager] != nil {
		return l.Manager
	}
	return r.leader()
}

func (c *Checker) checkWriter(by offer, entitled, what string) {
	if by.manager != entitled {
		c.breach(4, "%s wrote %s, which was for %q to do", by.manager, what, entitled)
	}
}

func (all conditions) sayTheSameAs(others conditions) bool {
	return slices.EqualFunc(all, others, func(a, b condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message
	})
}

func (c *Checker) judgeCluster(by offer, key string, before, after *cluster) {
	if before != nil && after != nil && after.Spec.Template != "" {
		c.judgeMember(by, key, before, after)
	}
	if before != nil && after != nil && !before.Status.Conditions.sayTheSameAs(after.Status.Conditions) {
		c.checkWriter(by, c.records.ownerOf(key), "the conditions of "+key)
		c.checkSaid("cluster "+key, after.Status.Conditions)
	}
}

func (c *Checker) judgeApp(by offer, key string, before, after *app) {
	if before != nil && after != nil && !before.Status.Conditions.sayTheSameAs(after.Status.Conditions) {
		c.checkWriter(by, c.records.ownerOf(after.cluster()), "the conditions of app "+key)
		c.checkSaid("app "+key, after.Status.Conditions)
	}
}

func (c *Checker) judgeHost(by offer, name string, before, after *host) {
	if before == nil || after == nil {
		return
	}
	if b := c.bare[name]; b != nil && before.Status.Phase == "Installing" && after.Status.Phase == "Available" {
		b.due = false
	}
	if was := before.Status.Conditions.of("Connected").Status; was != "" && was != after.Status.Conditions.of("Connected").Status {
		c.checkWriter(by, c.records.judgeOf(name), "whether "+name+" is connected")
	}
}

func (c *Checker) judgeObservation(by offer, uid string, _, after *observation) {
	if a := c.records.allocations[uid]; a != nil && after != nil {
		c.checkWriter(by, c.records.judgeOf(a.Steward), "what the steward of "+a.Cluster+" saw")
	}
}

func (c *Checker) checkAllocationsWriter(by offer, before, after *allocation) {
	for _, m := range after.Claims {
		if _, had := before.find(m.Claim); !had {
			c.checkWriter(by, c.records.leader(), "the claim of "+m.Host)
		}
	}
	if before != nil && (before.Step != after.Step || before.Steward != after.Steward && before.Steward != "") {
		c.checkWriter(by, c.records.ownerOf(after.Cluster), "a step of "+after.Cluster)
	}
}

// powerWindow is when a recorded order allows a host to be switched on, or off.
type powerWindow struct {
	host  string
	on    bool
	until time.Time
}

func (c *Checker) noteOrders(_ offer, host string, _, after *power) {
	if after == nil {
		return
	}
	for _, order := range after.Orders {
		if order.Result == "" && order.Failure == "" && order.Action != "status" {
			c.orders = append(c.orders, powerWindow{host, order.Action == "on", order.Deadline})
		}
		// A boot of the installer begins by making sure that the host is off.
		if order.Result == "" && order.Failure == "" && order.Action == "boot" {
			c.orders = append(c.orders, powerWindow{host, true, order.Deadline})
		}
	}
}

// Switched says that a manager had a host's BMC switch it.
func (c *Checker) Switched(host string, on bool) {
	c.see(func(at time.Time) {
		c.note(at, "the BMC of %s switched it on: %t", host, on)
		c.seen["power actions"]++
		if !slices.ContainsFunc(c.orders, func(w powerWindow) bool { return w.host == host && w.on == on && at.Before(w.until) }) {
			c.breach(4, "the power of %s was switched without a recorded order", host)
		}
	})
}
