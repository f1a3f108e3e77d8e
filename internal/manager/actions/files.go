package actions

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/route"
)

const maxReleaseFileBytes = 1 << 30

// HasFile reads the file, so that adding a Release again repairs one that the disk has damaged.
func (a *Actions) HasFile(w http.ResponseWriter, r *http.Request) {
	digest := r.PathValue("digest")
	if a.Files.Verify(digest) != nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	// The caller is about to name the file in a Release, so it must not be pruned as unused in between.
	path, _ := a.Files.Path(digest)
	_ = os.Chtimes(path, time.Time{}, time.Now())
}

func (a *Actions) PutFile(w http.ResponseWriter, r *http.Request) {
	var err error = &http.MaxBytesError{Limit: maxReleaseFileBytes}
	if r.ContentLength <= maxReleaseFileBytes {
		err = a.Files.Put(r.PathValue("digest"), http.MaxBytesReader(w, r.Body, maxReleaseFileBytes))
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		route.Fail(w, route.Errorf(http.StatusRequestEntityTooLarge, "a release file may have at most 1 GiB"))
	case errors.Is(err, blob.ErrBadDigest), errors.Is(err, blob.ErrMismatch):
		route.Fail(w, route.Errorf(http.StatusBadRequest, "the file was not kept: %v", err))
	case err != nil:
		route.Fail(w, err)
	default:
		a.Fleet.Files.Spread(r.Context(), r.PathValue("digest"))
	}
}
