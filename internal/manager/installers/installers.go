// Package installers is what machines meet before they have an agent: it decides each boot, hears installers and serves their disks.
// All is decided from the store, so any manager can answer.
package installers

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/membership/roster"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// mostDownloads is how many disks one manager sends at once. The rest of a rack waits, so that agents' streams keep their share of the link.
const mostDownloads = 16

// Server is one manager's.
type Server struct {
	records     *store.Store
	site        *auth.Site
	files       *filestore.Store
	bootTimeout time.Duration
	downloads   chan struct{}
}

// New returns a Server. bootTimeout is the install controller's.
func New(records *store.Store, site *auth.Site, files *filestore.Store, bootTimeout time.Duration) *Server {
	return &Server{records: records, site: site, files: files, bootTimeout: bootTimeout, downloads: make(chan struct{}, mostDownloads)}
}

// hashOf gives a text that no MAC and no attempt's token can be.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// boundTo returns the record of the host that an installer speaks for, or nil.
func boundTo(view store.View, secret string) *record.Install {
	if found := record.InstallsWith(view, hashOf(secret)); len(found) == 1 {
		return found[0]
	}
	return nil
}

// isHeld reports whether a restored store may be wrong about a host.
func isHeld(view store.View, host string) bool {
	return record.Frozen(view) || record.IsUnverified(view, host)
}

func serversOf(view store.View) (urls []string) {
	for _, address := range roster.Addresses(view) {
		urls = append(urls, "https://"+address)
	}
	return urls
}

// Disk serves protocol.InstallerDiskPath.
func (s *Server) Disk(w http.ResponseWriter, r *http.Request) {
	view := s.records.Snapshot()
	install := boundTo(view, r.Header.Get(protocol.InstallerHeader))
	if !install.IsUnderWay() || record.Images.Get(view, install.Order.Image) == nil {
		route.Fail(w, route.Errorf(http.StatusForbidden, "this installer has no order to write an image"))
		return
	}
	select {
	case s.downloads <- struct{}{}:
		defer func() { <-s.downloads }()
	default:
		route.Fail(w, route.Errorf(http.StatusTooManyRequests, "%d other hosts are fetching images", mostDownloads))
		return
	}
	file, err := s.Open(r.Context(), record.Images.Get(view, install.Order.Image).Spec.Disk.Digest)
	if err != nil {
		route.Fail(w, err)
		return
	}
	defer file.Close()
	filestore.ServeFile(w, r, file)
}
