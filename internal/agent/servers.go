package agent

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	managersFile = "managers.json"
	// mostFormer bounds how many managers that have left are remembered.
	mostFormer = 8
)

// origin is how the agent knows of a server. Lower ones are tried first.
type origin int

const (
	live origin = iota
	configured
	// former managers are a last resort, for a site that was stopped one manager at a time and starts in another order.
	former
)

// learned is what the managers have said of each other, as URLs.
type learned struct {
	Format int      `json:"format"`
	Live   []string `json:"live"`
	Former []string `json:"former,omitempty"`
}

// server is one address that may reach a manager.
type server struct {
	url string
	// listed ends when the manager leaves. Downloads from one that is frozen would otherwise never end.
	listed context.Context
	unlist context.CancelFunc

	// servers.mu covers these. failed is set from a failure until the next success.
	origin origin
	failed bool
}

// servers are the addresses that an agent knows, in the order in which to try them.
type servers struct {
	configured []string

	mu      sync.Mutex
	learned learned
	all     []*server
}

func newServers(given []string, saved learned) *servers {
	s := &servers{configured: given, learned: saved}
	s.arrange()
	return s
}

// learn takes the managers that are live now, and returns what to keep on disk.
func (s *servers) learn(addresses []string) learned {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := learned{Format: format}
	for _, address := range addresses {
		next.Live = append(next.Live, "https://"+address)
	}
	gone := slices.DeleteFunc(slices.Concat(s.learned.Live, s.learned.Former), func(url string) bool { return slices.Contains(next.Live, url) })
	next.Former = gone[:min(len(gone), mostFormer)]
	s.learned = next
	s.arrange()
	return next
}

// arrange shuffles the live managers, so that a fleet spreads over them.
func (s *servers) arrange() {
	shuffled := slices.Clone(s.learned.Live)
	rand.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	old := s.all
	s.all = nil
	for from, urls := range [][]string{live: shuffled, configured: s.configured, former: s.learned.Former} {
		for _, url := range urls {
			if find(s.all, url) == nil {
				s.all = append(s.all, renew(find(old, url), url, origin(from)))
			}
		}
	}
}

func renew(old *server, url string, from origin) *server {
	if old != nil && (old.origin != live || from == live) {
		old.failed, old.origin = old.failed && old.origin == from, from
		return old
	}
	if old != nil {
		old.unlist()
	}
	next := &server{url: url, origin: from, failed: old != nil}
	next.listed, next.unlist = context.WithCancel(context.Background())
	return next
}

func find(all []*server, url string) *server {
	if i := slices.IndexFunc(all, func(s *server) bool { return s.url == url }); i >= 0 {
		return all[i]
	}
	return nil
}

// inOrder puts the servers that have failed last.
func (s *servers) inOrder() []*server {
	s.mu.Lock()
	defer s.mu.Unlock()
	rank := map[bool]int{true: 1}
	return slices.SortedStableFunc(slices.Values(s.all), func(a, b *server) int { return cmp.Compare(rank[a.failed], rank[b.failed]) })
}

func (s *servers) mark(which *server, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	which.failed = failed
}

// isDetour reports whether a server is not a manager's own address, such as a front door, while several managers can be dialled directly.
func (s *servers) isDetour(which *server) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.learned.Live) > 1 && !slices.Contains(s.learned.Live, which.url) &&
		slices.ContainsFunc(s.all, func(other *server) bool { return other.origin == live && !other.failed })
}
