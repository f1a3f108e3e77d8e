// Package checker judges a site's history by the rules in docs/evidence.md. It imports nothing of Muster's:
// it decodes the store's log itself, and is told what hosts really did.
package checker

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule int
	What string
}

func (v Violation) String() string { return fmt.Sprintf("rule %d is broken: %s", v.Rule, v.What) }

// Checker is safe for concurrent use.
//
// It hears of a commit twice: when a manager offers it, and later when it is found in the log. It takes the log's order, and puts
// what hosts did between the commits by when those were offered. That keeps every cause before its effect, whatever is paused.
type Checker struct {
	mu         sync.Mutex
	trace      io.Writer
	violations []Violation

	// loaded has the processes that have read the whole store.
	loaded map[int]bool
	offers map[entryID]offer
	// firstOffers is when each commit's number was first offered. Nothing that a host did before can be its effect.
	firstOffers map[uint64]time.Time
	// logged has commit N at N-1.
	logged    []entryID
	confirmed []entry
	// revisions has the path that each revision wrote, and promised those that clients were told of.
	revisions, promised map[uint64]string
	records             records

	// unjudged are the sights that came after the last commit was offered.
	unjudged []sight
	held     map[string]Plan
	released map[string]bool
	orders   []powerWindow
	volumes  map[string]*volume
	// stains has whom each host has served since it was cleared.
	stains              map[string]stain
	clearing, forbidden map[string]bool
	bare                map[string]*bareHost
	seen                map[string]int

	began, latest time.Time
	bodies        map[string][]byte
	// onRelease is set until the migration, and underRelease has the claims that were made until then.
	onRelease    bool
	underRelease map[string]bool
}

type offer struct {
	at      time.Time
	manager string
}

// New returns a Checker for an empty store. It writes all that it judges to trace.
func New(trace io.Writer) *Checker {
	return &Checker{
		trace: trace, loaded: map[int]bool{}, offers: map[entryID]offer{}, revisions: map[uint64]string{}, promised: map[uint64]string{},
		firstOffers: map[uint64]time.Time{}, records: newRecords(), held: map[string]Plan{}, released: map[string]bool{}, seen: map[string]int{},
		volumes: map[string]*volume{}, stains: map[string]stain{}, clearing: map[string]bool{}, forbidden: map[string]bool{},
		bare: map[string]*bareHost{}, began: time.Now(), bodies: map[string][]byte{}, underRelease: map[string]bool{},
	}
}

func (c *Checker) breach(rule int, format string, args ...any) {
	v := Violation{rule, fmt.Sprintf(format, args...)}
	if !slices.Contains(c.violations, v) && (rule <= 10 || !c.onRelease) {
		c.violations = append(c.violations, v)
		c.note(time.Now(), "%s", v)
	}
}

func (c *Checker) note(at time.Time, format string, args ...any) {
	fmt.Fprintln(c.trace, at.Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// Note adds a line to the trace.
func (c *Checker) Note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(time.Now(), format, args...)
}

// Violations returns those found so far.
func (c *Checker) Violations() []Violation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

// Loaded says that a manager's process has read the whole store.
func (c *Checker) Loaded(process int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded[process] = true
}

// Offered must be called before a manager sends a log entry to the store. It returns the paths that the entry writes.
func (c *Checker) Offered(process int, manager string, raw []byte) (paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.parse(raw)
	if !c.loaded[process] {
		c.breach(3, "%s offered commit %d before it had read the store", manager, e.commit)
	}
	if _, again := c.offers[e.id]; !again {
		c.offers[e.id] = offer{time.Now(), manager}
	}
	c.firstOffers[e.commit] = cmp.Or(c.firstOffers[e.commit], time.Now())
	for _, w := range e.writes {
		paths = append(paths, w.path)
	}
	return paths
}

// Confirmed says that the store told a manager that it took an entry.
func (c *Checker) Confirmed(raw []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.parse(raw)
	c.confirmed = append(c.confirmed, entry{commit: e.commit, id: e.id})
	c.checkConfirmed()
}

// Acknowledged says that a client was told that its write to a path has a revision.
func (c *Checker) Acknowledged(path string, revision uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.promised[revision] = path
}

// Listed says how many of the site's hosts a manager gave a client. No host may come or go meanwhile.
func (c *Checker) Listed(manager string, hosts, of int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if hosts != of {
		c.breach(3, "%s listed %d of the %d hosts", manager, hosts, of)
	}
}

// Commits returns how many entries Logged has taken.
func (c *Checker) Commits() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return uint64(len(c.logged))
}

// Logged takes what the log has in the place of the next commit, and reports whether it is that commit.
func (c *Checker) Logged(raw []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(raw) == 0 {
		return false
	}
	e := c.parse(raw)
	if next := uint64(len(c.logged) + 1); e.commit != next {
		if e.commit > next {
			c.breach(5, "the log has lost commit %d before it was read", next)
		}
		return false
	}
	by, offered := c.offers[e.id]
	if !offered {
		c.breach(4, "no manager offered commit %d", e.commit)
	}
	c.logged = append(c.logged, e.id)
	c.checkConfirmed()
	c.judgeSights(by.at)
	for _, w := range e.writes {
		c.note(by.at, "commit %d by %s: %s %s", e.commit, by.manager, w.path, w.body)
		c.revisions[w.revision] = w.path
		c.checkRights(w)
		c.checkTimes(by, w)
		c.apply(by, w)
		c.followMigration(w)
	}
	c.checkOwners()
	return true
}

// checkConfirmed finds a commit that was made on top of an old head. It takes the place of another, and so of that one's claims.
func (c *Checker) checkConfirmed() {
	c.confirmed = slices.DeleteFunc(c.confirmed, func(e entry) bool {
		known := e.commit <= uint64(len(c.logged))
		if known && c.logged[e.commit-1] != e.id {
			c.breach(1, "the store took commit %d twice, from %s and from %s", e.commit, c.offers[c.logged[e.commit-1]].manager, c.offers[e.id].manager)
		}
		return known
	})
}

// Finish judges what is left. Call it once the site is at rest and the log is read, with every record that the store holds, by path.
func (c *Checker) Finish(stored map[string][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judgeSights(time.Now())
	for _, e := range c.confirmed {
		c.breach(5, "the store confirmed commit %d, and its log ends at %d", e.commit, len(c.logged))
	}
	for revision, path := range c.promised {
		if c.revisions[revision] != path {
			c.breach(5, "a client was told that revision %d wrote %s, and the log says %q", revision, path, c.revisions[revision])
		}
	}
	for path, value := range stored {
		if revision, _, _ := unpack(value); c.records.revision[path] != revision {
			c.breach(5, "the store has %s at revision %d, and the log at %d", path, revision, c.records.revision[path])
		}
	}
	for path := range c.records.revision {
		if stored[path] == nil {
			c.breach(5, "the store lacks %s, which the log has", path)
		}
	}
}
