package console

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// scope is how much of the site the page is about, and what its reader may do there.
type scope struct {
	// Whole is true for all namespaces. Otherwise Namespaces has them.
	Whole      bool     `json:"whole"`
	Namespaces []string `json:"namespaces"`
	// Missing says what is wrong with the namespace that was asked for.
	Missing   string `json:"missing"`
	Admin     bool   `json:"admin"`
	ViewsSite bool   `json:"viewsSite"`
	// Acts is false for a viewer.
	Acts bool `json:"acts"`
}

type sourceState struct {
	loaded, forbidden bool
	// trouble is why the source is not current.
	trouble string
	// asOf is when the source was last known to be current, or zero while it is watched or its next list is not due.
	asOf time.Time
}

// standing is how far the views can be believed.
type standing struct {
	// Loaded is false until every kind has been listed, so that the page never takes "not yet" for "none".
	Loaded    bool     `json:"loaded"`
	Trouble   string   `json:"trouble"`
	Forbidden []string `json:"forbidden"`
	Scope     scope    `json:"scope"`
}

func (s *site) standingLocked() standing {
	now := standing{Loaded: true, Scope: s.scope}
	forbidden, behind := map[string]bool{}, ""
	for of, state := range s.states {
		now.Loaded = now.Loaded && state.loaded
		// Any one will do, as long as it is the same each time.
		now.Trouble = max(now.Trouble, state.trouble)
		if !state.asOf.IsZero() && wallClock().Sub(state.asOf) > s.patience {
			behind = "The manager has not said lately how the site stands. Trying again."
		}
		if state.forbidden {
			forbidden[of.kind] = true
		}
	}
	if now.Trouble == "" {
		now.Trouble = behind
	}
	now.Forbidden = slices.AppendSeq([]string{}, maps.Keys(forbidden))
	return now
}

func (s *site) setScope(scope scope) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.scope = scope
	s.wakeReaders()
}

func (s *site) setState(of source, state sourceState) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.states[of] = state
	s.wakeReaders()
}

// expect keeps the page from being live until a source has been listed, or listed again.
func (s *site) expect(from source) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state := sourceState{asOf: wallClock()}
	if s.states[survey].loaded {
		// The page stays as it is meanwhile.
		state.loaded, state.trouble = s.states[from].loaded, "Catching up with the manager."
	}
	s.states[from] = state
}

func (s *site) fail(of source, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state := sourceState{loaded: s.states[of].loaded, trouble: troubleOf(err)}
	if apierrors.IsUnauthorized(err) {
		// What the caller may no longer see leaves the page.
		state.loaded = false
		for at := range s.views {
			if of == survey || at.source == of {
				s.putLocked(at, nil)
			}
		}
	}
	s.states[of] = state
	s.wakeReaders()
}

// keepOnly forgets every other source.
func (s *site) keepOnly(wanted map[source]bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for from := range s.states {
		if !wanted[from] {
			s.replaceLocked(from, nil)
			delete(s.states, from)
		}
	}
}
