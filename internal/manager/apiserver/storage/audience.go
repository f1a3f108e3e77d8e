package storage

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/manager/store"
)

// Audience is whoever a request is for. Selectors, pages and counts apply to what it is shown, so they give nothing away.
type Audience interface {
	// Show returns a record as the audience may see it, or nil. The view is current even if the record is not.
	// An audience that is shown an altered record must have no right to write it.
	Show(view store.View, record store.Object) store.Object
	// Revoked reports whether the audience has lost its rights.
	Revoked(view store.View) bool
	// Begins reports whether a change began some of the audience's rights. It may not read the history before that.
	Begins(change store.Change) bool
}

// viewer is an Audience, or none for a Storage that shows everything.
type viewer struct {
	audience Audience
	display  Display
}

func (s *Storage) audience(ctx context.Context) viewer {
	if s.Audience == nil {
		return viewer{display: s.Display}
	}
	return viewer{s.Audience(ctx), s.Display}
}

// show is showStored with the Display laid over. That comes first, so that the audience has the last word on it too.
func (v viewer) show(view store.View, record store.Object) store.Object {
	if v.display != nil && record != nil {
		record = v.display.Show(record)
	}
	return v.showStored(view, record)
}

func (v viewer) showStored(view store.View, record store.Object) store.Object {
	if v.audience == nil || record == nil {
		return record
	}
	return v.audience.Show(view, record)
}

func (v viewer) revoked(view store.View) bool { return v.audience != nil && v.audience.Revoked(view) }

// since returns the changes after a revision, unless that is older than the history or than the audience's rights.
func (v viewer) since(snapshot *store.Snapshot, revision uint64) ([]store.Change, error) {
	changes, err := snapshot.Since(revision)
	if err == nil && v.audience != nil && slices.ContainsFunc(changes, v.audience.Begins) {
		return nil, store.ErrTooOld
	}
	return changes, err
}

// mayWrite refuses a write to a record that the writer could not read.
func (s *Storage) mayWrite(ctx context.Context, view store.View, record store.Object) error {
	switch writer := s.audience(ctx); {
	case writer.revoked(view):
		return apierrors.NewUnauthorized("the token was revoked")
	case record != nil && writer.showStored(view, record) == nil:
		return apierrors.NewForbidden(schema.GroupResource{Resource: s.Kind.Name}, record.GetName(),
			errors.New("the site's administrators have reserved this name; choose another"))
	}
	return nil
}
