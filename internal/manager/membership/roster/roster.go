// Package roster tells front doors who the managers are, and that this one is alive.
package roster

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	confirmEvery   = time.Second
	confirmTimeout = 2 * time.Second
	writeTimeout   = 30 * time.Second
)

// Addresses returns the registered managers' addresses, in order.
func Addresses(view store.View) []string {
	var addresses []string
	for member := range record.Members.All(view) {
		addresses = append(addresses, member.Status.Address)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Handler returns the Server of one manager.
func Handler(records *store.Store) *Server { return &Server{records: records} }

// Server serves protocol.ManagersPath.
type Server struct {
	records *store.Store
	// old has the *http.Request of each of OldDoors as a key.
	old sync.Map

	mu         sync.Mutex
	confirming bool
	confirmed  time.Time
	cutOff     bool
}

// OldDoors returns the addresses of the listeners that would lose the managers if the site's CA were replaced.
func (h *Server) OldDoors() (addresses []string) {
	for r := range h.old.Range {
		address, _, _ := net.SplitHostPort(r.(*http.Request).RemoteAddr)
		addresses = append(addresses, address)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func (h *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !r.URL.Query().Has(protocol.FollowsRotations) {
		h.old.Store(r, nil)
		defer h.old.Delete(r)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	response := http.NewResponseController(w)
	var sent *protocol.Roster
	for beat := time.Tick(protocol.RosterBeat); ; {
		_ = response.SetWriteDeadline(time.Now().Add(writeTimeout))
		now := protocol.Roster{Members: Addresses(h.records.Snapshot()), Ready: h.ready()}
		if sent != nil && sent.Ready == now.Ready && slices.Equal(sent.Members, now.Members) {
			_, _ = io.WriteString(w, "\n")
		} else {
			_ = json.NewEncoder(w).Encode(now)
		}
		if sent = &now; response.Flush() != nil {
			return
		}
		select {
		case <-beat:
		case <-r.Context().Done():
			return
		}
	}
}

// ready never waits, or a slow store would look like a frozen manager. However many listen, it asks the store once a second.
func (h *Server) ready() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.confirming && time.Since(h.confirmed) > confirmEvery {
		h.confirming = true
		go h.confirm()
	}
	return !h.cutOff
}

func (h *Server) confirm() {
	ctx, cancel := context.WithTimeout(context.Background(), confirmTimeout)
	defer cancel()
	_, err := h.records.Sync(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.confirming, h.confirmed, h.cutOff = false, time.Now(), err != nil
}
