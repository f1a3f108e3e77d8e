package fleet

import (
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/controller/recovery"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// Certificates signs a node's keys, for the claim that it holds at the store's head and no other.
func (f *Fleet) Certificates(r *http.Request, request protocol.CertificateRequest) (protocol.Certificates, error) {
	identity, err := f.Site.Agent(r)
	if err != nil {
		return nil, err
	}
	view, err := f.Store.Sync(r.Context())
	if err != nil {
		return nil, err
	}
	allocation, claim := record.HolderOf(view, identity.Name)
	if claim == nil || claim.UID != request.Claim || !record.Identities.Get(view, identity.Name).HasKey(identity.Key) {
		return nil, route.Errorf(http.StatusForbidden, "host %q does not hold that claim", identity.Name)
	}
	if unverified := record.UnverifiedHosts.Get(view, identity.Name); unverified != nil {
		if !recovery.SharesAuthority(view, unverified) {
			return nil, route.Errorf(http.StatusConflict, "the site was restored from a backup, and may have older authorities than host %q; see `muster restore review`", identity.Name)
		}
		if awaited := recovery.AwaitedSeals(view, unverified); len(awaited) > 0 {
			return nil, route.Errorf(http.StatusConflict,
				"the site was restored from a backup, and has yet to learn from %s whether host %q was revoked since; see `muster restore review`", text.List(awaited), identity.Name)
		}
	}
	plans := plan.ForCluster(view, allocation)
	authorities := map[pki.Pair]*pki.Authority{}
	signed := protocol.Certificates{}
	for name, key := range request.PublicKeys {
		pair, profile, ok := plans.Certificate(*claim, name)
		if !ok {
			return nil, route.Errorf(http.StatusForbidden, "host %q has no right to the identity %.40q", identity.Name, name)
		}
		public, err := pki.ParsePublicKey(key)
		if err != nil {
			return nil, route.Errorf(http.StatusBadRequest, "the public key for %s: %v", name, err)
		}
		if authorities[pair] == nil {
			if authorities[pair], err = pair.Authority(); err != nil {
				return nil, err
			}
		}
		if signed[name], err = authorities[pair].Sign(public, profile, time.Now()); err != nil {
			return nil, err
		}
		signed[name] += plans.Chain(authorities[pair], time.Now())
	}
	return signed, nil
}

// File serves a release file. Idle hosts that fetch ahead take turns, so that a new Release does not starve a claimed host.
func (f *Fleet) File(w http.ResponseWriter, r *http.Request) {
	identity, err := f.Site.Agent(r)
	if err != nil {
		route.Fail(w, err)
		return
	}
	// The view that allows a snapshot is the one that gives its key.
	digest, view := r.PathValue("digest"), f.Store.Snapshot()
	if !mayFetch(view, identity.Name, digest) {
		route.Fail(w, route.Errorf(http.StatusForbidden, "host %q has no order to restore from that snapshot", identity.Name))
		return
	}
	if err := f.Files.Obtain(r.Context(), digest); err != nil {
		route.Fail(w, err)
		return
	}
	if holder, _ := record.HolderOf(f.Store.Snapshot(), identity.Name); holder == nil {
		select {
		case f.downloads <- struct{}{}:
			defer func() { <-f.downloads }()
		case <-r.Context().Done():
			return
		}
	}
	file, err := f.Files.Open(view, digest)
	if err != nil {
		route.Fail(w, fmt.Errorf("the manager %s cannot read the file: %w", f.Name, err))
		return
	}
	defer file.Close()
	filestore.ServeFile(w, r, file)
}
