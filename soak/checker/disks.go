package checker

import (
	"slices"
	"time"
)

const reinstalling = "Reinstalling"

// bareHost is one that Muster installs. The store's orders are sealed, so the checker works out by itself when one may stand.
type bareHost struct {
	// disks are all that it has, and used those that a tenant could write to since their last erase.
	disks, used []string
	// due is set from an administrator's order, or the end of a claim, until the host is installed.
	due bool
	// reinstalled is the last claim within which a reinstall was begun, and image the one that the host booted last.
	reinstalled, image string
}

// Bare says that Muster installs a host, and which disks that has.
func (c *Checker) Bare(host string, disks ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bare[host] = &bareHost{disks: disks}
}

// Ordered must be called before an administrator asks for a host to be installed.
func (c *Checker) Ordered(host string) {
	c.see(func(at time.Time) {
		c.note(at, "%s is to be installed", host)
		c.bare[host].due = true
	})
}

// Booted says that a host's system has come up from an image.
func (c *Checker) Booted(host, image string) {
	c.see(func(at time.Time) {
		c.note(at, "%s has booted %s", host, image)
		c.bare[host].image = image
	})
}

func (r *records) claimOn(host string) (heldHost, bool) {
	for _, a := range r.allocations {
		if i := slices.IndexFunc(a.Claims, func(m heldHost) bool { return m.Host == host }); i >= 0 {
			return a.Claims[i], true
		}
	}
	return heldHost{}, false
}

// Written says that an installer has begun to write to a disk. A reinstall goes on if its host begins to leave meanwhile.
func (c *Checker) Written(host, disk string) {
	c.see(func(at time.Time) {
		c.note(at, "disk %s of %s is written to", disk, host)
		switch m, claimed := c.records.claimOn(host); {
		case claimed && (m.Update == reinstalling || c.bare[host].reinstalled == m.Claim && (m.Stage != "" || m.Kept)):
			c.seen["reinstalls within a claim"]++
		case !claimed && c.bare[host].due:
			c.seen["installs"]++
		default:
			c.breach(11, "disk %s of %s was written to without an order", disk, host)
		}
	})
}

// DiskErased says that nothing is left on a disk.
func (c *Checker) DiskErased(host, disk string) {
	c.see(func(at time.Time) {
		c.note(at, "disk %s of %s is erased", disk, host)
		c.seen["disks erased"]++
		b := c.bare[host]
		if _, claimed := c.records.claimOn(host); claimed || !b.due {
			c.breach(11, "disk %s of %s was erased without an order", disk, host)
		}
		if b.used = slices.DeleteFunc(b.used, func(used string) bool { return used == disk }); len(b.used) == 0 {
			delete(c.stains, host)
		}
	})
}

// DataLost says that an installer has destroyed a host's data partition, with its identity and these volumes.
func (c *Checker) DataLost(host string, volumes []string) {
	c.Erased(host, volumes)
	c.see(func(at time.Time) {
		c.note(at, "%s has lost its data partition", host)
		if m, claimed := c.records.claimOn(host); claimed {
			c.breach(11, "%s lost its data partition within its claim %s", host, m.Claim)
		}
		delete(c.held, host)
	})
}

// followBare notes what a change to an allocation means for its bare hosts.
func (c *Checker) followBare(before, after *allocation) {
	for host, b := range c.bare {
		is := func(m heldHost) bool { return m.Host == host }
		if after != nil && slices.ContainsFunc(after.Claims, is) {
			m := after.Claims[slices.IndexFunc(after.Claims, is)]
			if b.due = false; m.Update == reinstalling {
				b.reinstalled = m.Claim
			}
		} else if before != nil && slices.ContainsFunc(before.Claims, is) {
			m := before.Claims[slices.IndexFunc(before.Claims, is)]
			b.due = !m.Standby || b.reinstalled == m.Claim
		}
	}
}
