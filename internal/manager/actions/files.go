package actions

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/route"
)

// HasFile reads the file, so that adding a Release or an Image again repairs one that the disk has damaged.
func (a *Actions) HasFile(w http.ResponseWriter, r *http.Request) {
	digest := r.PathValue("digest")
	if a.Files.Verify(digest) != nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	// The caller is about to name the file in a record, so it must not be pruned as unused in between.
	path, _ := a.Files.Path(digest)
	_ = os.Chtimes(path, time.Time{}, time.Now())
}

func (a *Actions) PutFile(w http.ResponseWriter, r *http.Request) {
	err := blob.ErrTooLarge
	if r.ContentLength <= blob.MaxPutBytes {
		err = a.Fleet.Files.Put(r.PathValue("digest"), filestore.Body(w, r))
	}
	switch {
	case errors.Is(err, blob.ErrTooLarge):
		route.Fail(w, route.Errorf(http.StatusRequestEntityTooLarge, "a file may have at most %d GiB", blob.MaxPutBytes>>30))
	case errors.Is(err, blob.ErrBadDigest), errors.Is(err, blob.ErrMismatch):
		route.Fail(w, route.Errorf(http.StatusBadRequest, "the file was not kept: %v", err))
	case err != nil:
		route.Fail(w, route.Errorf(http.StatusInsufficientStorage, "the manager %s could not keep the file: %v", a.Fleet.Name, err))
	default:
		a.Fleet.Files.Spread(r.Context(), r.PathValue("digest"))
	}
}
