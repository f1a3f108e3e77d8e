package display

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/membership/peer"
)

// Path is where a manager serves its Board to the others.
const Path = peer.Prefix + "steps"

const (
	// linger is how long the other managers are followed after somebody last looked.
	linger = 30 * time.Second
	// firstAnswer is how long a reader waits for a manager that is not followed yet.
	firstAnswer = time.Second
)

// news is what a manager has heard from its agents since its last news.
type news struct {
	// Whole means that hosts which Steps lacks have none.
	Whole bool            `json:"whole,omitempty"`
	Steps map[string]step `json:"steps,omitempty"`
}

// ServeHTTP serves Path: all of this manager's own steps, and then, unless the query says "once", their changes for as long as the caller stays.
func (b *Board) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/jsonl")
	for position := uint64(0); ; {
		told, now, changed := b.newsSince(position)
		if position = now; told.Whole || len(told.Steps) > 0 {
			if json.NewEncoder(w).Encode(told) != nil || http.NewResponseController(w).Flush() != nil || r.URL.Query().Has("once") {
				return
			}
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func (b *Board) newsSince(position uint64) (_ news, now uint64, changed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes, known := b.after(position)
	told := news{Whole: !known, Steps: map[string]step{}}
	for _, c := range changes {
		if c.own {
			told.Steps[c.host] = b.own.steps[c.host].step
		}
	}
	if told.Whole {
		for host, h := range b.own.steps {
			told.Steps[host] = h.step
		}
	}
	return told, b.position, b.changed
}

// Hold keeps the Board current until ctx ends.
func (b *Board) Hold(ctx context.Context) {
	count := func(watchers int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers += watchers
		b.followMembers()
	}
	count(1)
	context.AfterFunc(ctx, func() { count(-1) })
}

// look keeps the Board current for a while, and returns the other managers' sources once they are.
func (b *Board) look() []*source {
	b.mu.Lock()
	if b.lastLooked = time.Now(); b.others == nil {
		b.followMembers()
	}
	sources := slices.Collect(maps.Values(b.others))
	b.mu.Unlock()
	for _, from := range sources {
		<-from.loaded
	}
	return sources
}

// followMembers follows every other manager while somebody is looking, and otherwise none. It needs b.mu.
func (b *Board) followMembers() {
	var following map[types.UID]*source
	if b.watchers > 0 || time.Since(b.lastLooked) < linger {
		following = map[types.UID]*source{}
		for _, member := range b.peers.Others() {
			if following[member.UID] = b.others[member.UID]; following[member.UID] == nil {
				following[member.UID] = b.follow(member)
			}
		}
	}
	for uid, from := range b.others {
		if following[uid] == nil {
			from.stop()
		}
	}
	b.others = following
}

func (b *Board) follow(member *api.Member) *source {
	ctx, stop := context.WithCancel(b.ctx)
	loading, loaded := context.WithTimeout(ctx, firstAnswer)
	from := &source{steps: map[string]heard{}, loaded: loading.Done(), stop: stop}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		// However the answer ends, the manager is asked again. Its steps are dropped until then, since they would go stale.
		defer loaded()
		defer b.hear(from, news{Whole: true})
		_ = b.peers.Do(ctx, member, http.MethodGet, Path, nil, func(body io.Reader) error {
			for decoder := json.NewDecoder(body); ; loaded() {
				var told news
				if err := decoder.Decode(&told); err != nil {
					return err
				}
				b.hear(from, told)
			}
		})
	}, time.Second)
	return from
}

func (b *Board) hear(from *source, told news) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if told.Whole {
		for host := range from.steps {
			b.set(from, host, told.Steps[host])
		}
	}
	for host, is := range told.Steps {
		b.set(from, host, is)
	}
}
