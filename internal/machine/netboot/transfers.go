package netboot

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxLargeTransfers = 32
	// largeTransfer is more than a loader, for which firmware waits only seconds, and more than a BMC reads at once.
	largeTransfer = 4 << 20
)

// transfers has large answers wait in line, so that a rack that boots at once leaves room for the agents' streams.
type transfers struct {
	places *semaphore.Weighted
	// stall is how long a client may take nothing.
	stall time.Duration
}

func newTransfers() *transfers {
	return &transfers{places: semaphore.NewWeighted(maxLargeTransfers), stall: time.Minute}
}

// transfer is one answer. It takes a place once its length is known.
type transfer struct {
	http.ResponseWriter
	request *http.Request
	all     *transfers
	placed  bool
}

func (t *transfer) WriteHeader(status int) {
	if length, _ := strconv.ParseInt(t.Header().Get("Content-Length"), 10, 64); length > largeTransfer && t.request.Method == http.MethodGet {
		if t.all.places.Acquire(t.request.Context(), 1) != nil {
			panic(http.ErrAbortHandler)
		}
		t.placed = true
	}
	t.extendDeadline()
	t.ResponseWriter.WriteHeader(status)
}

func (t *transfer) Write(data []byte) (int, error) {
	t.extendDeadline()
	return t.ResponseWriter.Write(data)
}

func (t *transfer) extendDeadline() {
	// If this fails, so does the write.
	_ = http.NewResponseController(t.ResponseWriter).SetWriteDeadline(time.Now().Add(t.all.stall))
}

func (t *transfer) end() {
	if t.placed {
		t.all.places.Release(1)
	}
}
