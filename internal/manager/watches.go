package manager

import (
	"context"
	"net/http"
	"sync"
)

// watches are the API's open watches. On a manager that is cut off from the store they would stay silent as if nothing
// were changing, so they are ended, and their clients watch again through another manager.
type watches struct {
	mu     sync.Mutex
	open   context.Context
	cancel context.CancelFunc
}

func newWatches() *watches {
	w := &watches{cancel: func() {}}
	w.end()
	return w
}

func (w *watches) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancel()
	w.open, w.cancel = context.WithCancel(context.Background())
}

func (w *watches) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			w.mu.Lock()
			stop := context.AfterFunc(w.open, cancel)
			w.mu.Unlock()
			defer stop()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(out, r)
	})
}
