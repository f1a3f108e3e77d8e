package checker

import (
	"bytes"
	"strings"
)

// OnRelease says that the site starts on the last release's managers. Until its store is migrated it is judged by that release's
// ten rules, under which a wipe frees a host for any tenant. Call it before the first commit.
func (c *Checker) OnRelease() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRelease = true
}

// IsMigrated reports whether the log has shown the migration.
func (c *Checker) IsMigrated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.onRelease
}

// followMigration goes by the format that each Member states, and notes the claims that were made before.
func (c *Checker) followMigration(w write) {
	if !c.onRelease {
		return
	}
	for _, a := range c.records.allocations {
		for _, m := range a.Claims {
			c.underRelease[m.Claim] = true
		}
	}
	if strings.HasPrefix(w.path, "members/") && bytes.Contains(w.body, []byte(`"format 2"`)) {
		c.onRelease = false
		c.seen["migrations"]++
	}
}
