package console

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// source is one list and watch: a kind, in one namespace or in all.
type source struct{ kind, namespace string }

type entry struct {
	source
	key string
}

// site holds the views that pages are sent.
type site struct {
	title    string
	patience time.Duration

	mutex   sync.Mutex
	views   map[entry]json.RawMessage
	states  map[source]sourceState
	readers map[*reader]bool
	scope   scope
	hues    hues
}

// reader is one open page. However slow it is, it holds no more than one mark for each object.
type reader struct {
	wake    chan struct{}
	changed map[entry]bool
}

// message is the Message of page/types.js.
type message struct {
	Title string `json:"title"`
	// Age is how long the stream had been open when the message was made, and Life how long it may be believed. Both are in milliseconds.
	Age  int64 `json:"age"`
	Life int64 `json:"life"`
	standing
	// Changes are by kind and key. A view that is gone is null.
	Changes map[string]map[string]json.RawMessage `json:"changes"`
}

func newSite(title string, patience time.Duration) *site {
	return &site{
		title: title, patience: patience, views: map[entry]json.RawMessage{}, readers: map[*reader]bool{},
		states: map[source]sourceState{survey: {}}, hues: hues{of: map[string]int{}},
	}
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
	s.replaceLocked(from, views)
}

func (s *site) replaceLocked(from source, views map[string]json.RawMessage) {
	for at := range s.views {
		if at.source == from && views[at.key] == nil {
			s.putLocked(at, nil)
		}
	}
	// In order, so that the same clusters get the same hues from every console.
	for _, key := range slices.Sorted(maps.Keys(views)) {
		s.putLocked(entry{from, key}, views[key])
	}
}

func (s *site) putLocked(at entry, view json.RawMessage) {
	if bytes.Equal(s.views[at], view) {
		return
	}
	if s.views[at] = view; view == nil {
		delete(s.views, at)
	}
	if hue := (entry{source{kind: "hues"}, at.key}); at.kind == "clusters" && view == nil {
		s.hues.release(at.key)
		s.putLocked(hue, nil)
	} else if at.kind == "clusters" {
		s.putLocked(hue, strconv.AppendInt(nil, int64(s.hues.take(at.key)), 10))
	}
	for reader := range s.readers {
		reader.changed[at] = true
	}
	s.wakeReaders()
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
	m := message{Title: s.title, standing: s.standingLocked(), Changes: map[string]map[string]json.RawMessage{}}
	for at := range r.changed {
		if m.Changes[at.kind] == nil {
			m.Changes[at.kind] = map[string]json.RawMessage{}
		}
		m.Changes[at.kind][at.key] = s.views[at]
	}
	r.changed = map[entry]bool{}
	return m
}
