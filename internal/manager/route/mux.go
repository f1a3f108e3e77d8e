package route

import (
	"net/http"
	"slices"
)

// Mux is where a part of the manager registers its routes.
type Mux interface {
	Handle(pattern string, handler http.Handler)
	HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request))
}

// Table is an http.ServeMux that can list its routes. Fill it before serving.
type Table struct {
	mux      http.ServeMux
	patterns []string
}

// Behind returns a Mux whose routes are each wrapped in guard.
func (t *Table) Behind(guard func(http.Handler) http.Handler) Mux { return guarded{t, guard} }

// Open returns a Mux for routes that check their callers themselves, or serve anyone.
func (t *Table) Open() Mux {
	return t.Behind(func(handler http.Handler) http.Handler { return handler })
}

// Patterns returns every route.
func (t *Table) Patterns() []string { return slices.Sorted(slices.Values(t.patterns)) }

// Match returns the route that serves a request, or "".
func (t *Table) Match(r *http.Request) string {
	// For some redirects, the ServeMux answers with the caller's own path.
	if _, pattern := t.mux.Handler(r); slices.Contains(t.patterns, pattern) {
		return pattern
	}
	return ""
}

func (t *Table) ServeHTTP(w http.ResponseWriter, r *http.Request) { t.mux.ServeHTTP(w, r) }

type guarded struct {
	table *Table
	guard func(http.Handler) http.Handler
}

func (g guarded) Handle(pattern string, handler http.Handler) {
	g.table.mux.Handle(pattern, g.guard(handler))
	g.table.patterns = append(g.table.patterns, pattern)
}

func (g guarded) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	g.Handle(pattern, http.HandlerFunc(handler))
}
