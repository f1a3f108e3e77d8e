package console

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sync"
)

// source is one list and watch: a kind, in one namespace or in all.
type source struct{ kind, namespace string }

type entry struct {
	source
	key string
}

// site holds the views that pages are sent.
type site struct {
	title string

	mutex   sync.Mutex
	views   map[entry]json.RawMessage
	states  map[source]sourceState
	readers map[*reader]bool
}

type sourceState struct {
	loaded, forbidden bool
	// trouble is why the source is not current.
	trouble string
}

// reader is one open page. However slow it is, it holds no more than one mark for each object.
type reader struct {
	wake    chan struct{}
	changed map[entry]bool
}

// message is the Message of page/types.js.
type message struct {
	Title string `json:"title"`
	// Loaded is false until every kind has been listed, so that the page never takes "not yet" for "none".
	Loaded    bool     `json:"loaded"`
	Trouble   string   `json:"trouble"`
	Forbidden []string `json:"forbidden"`
	// Changes are by kind and key. A view that is gone is null.
	Changes map[string]map[string]json.RawMessage `json:"changes"`
}

func newSite(title string) *site {
	return &site{title: title, views: map[entry]json.RawMessage{}, states: map[source]sourceState{}, readers: map[*reader]bool{}}
}

// put stores a view, or with nil removes it.
func (s *site) put(at entry, view json.RawMessage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.putLocked(at, view)
}

// replace makes views all that a source has.
func (s *site) replace(from source, views map[string]json.RawMessage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for at := range s.views {
		if at.source == from && views[at.key] == nil {
			s.putLocked(at, nil)
		}
	}
	for key, view := range views {
		s.putLocked(entry{from, key}, view)
	}
}

func (s *site) putLocked(at entry, view json.RawMessage) {
	if bytes.Equal(s.views[at], view) {
		return
	}
	if s.views[at] = view; view == nil {
		delete(s.views, at)
	}
	for reader := range s.readers {
		reader.changed[at] = true
	}
	s.wakeReaders()
}

func (s *site) setState(of source, state sourceState) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if old, known := s.states[of]; !known || old != state {
		s.states[of] = state
		s.wakeReaders()
	}
}

func (s *site) wakeReaders() {
	for reader := range s.readers {
		select {
		case reader.wake <- struct{}{}:
		default:
		}
	}
}

func (s *site) addReader() *reader {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	r := &reader{wake: make(chan struct{}, 1), changed: map[entry]bool{}}
	for at := range s.views {
		r.changed[at] = true
	}
	s.readers[r] = true
	return r
}

func (s *site) removeReader(r *reader) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.readers, r)
}

// read returns what has changed since the reader last read.
func (s *site) read(r *reader) message {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	m := message{Title: s.title, Loaded: len(s.states) > 0, Changes: map[string]map[string]json.RawMessage{}}
	forbidden := map[string]bool{}
	for of, state := range s.states {
		m.Loaded = m.Loaded && state.loaded
		// Any one will do, as long as it is the same each time.
		m.Trouble = max(m.Trouble, state.trouble)
		if state.forbidden {
			forbidden[of.kind] = true
		}
	}
	m.Forbidden = slices.AppendSeq([]string{}, maps.Keys(forbidden))
	for at := range r.changed {
		if m.Changes[at.kind] == nil {
			m.Changes[at.kind] = map[string]json.RawMessage{}
		}
		m.Changes[at.kind][at.key] = s.views[at]
	}
	r.changed = map[entry]bool{}
	return m
}
