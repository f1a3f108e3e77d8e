package checker

import "time"

// volume is a tenant's data on one host.
type volume struct {
	tenant string
	// givenUp is set once the tenant has deleted its claim, or has given an order that covers it.
	givenUp bool
}

// Bound says that a tenant has data on a host from now on.
func (c *Checker) Bound(name, tenant, host string) {
	c.see(func(at time.Time) {
		c.note(at, "%s has bound %s on %s", tenant, name, host)
		c.seen["volumes bound"]++
		c.volumes[name] = &volume{tenant: tenant}
	})
}

// GivenUp must be called before a tenant deletes these volumes' claims, or sends an order to erase them.
func (c *Checker) GivenUp(names ...string) {
	c.see(func(at time.Time) {
		c.note(at, "%v are given up", names)
		for _, name := range names {
			if v := c.volumes[name]; v != nil {
				v.givenUp = true
			}
		}
	})
}

// Erased says that a wipe has taken these volumes off a host's disk.
func (c *Checker) Erased(host string, names []string) {
	c.see(func(time.Time) {
		for _, name := range names {
			c.seen["volumes wiped"]++
			if v := c.volumes[name]; v != nil && !v.givenUp {
				c.breach(11, "%s erased volume %s of %s without an order", host, name, v.tenant)
			}
		}
	})
}
