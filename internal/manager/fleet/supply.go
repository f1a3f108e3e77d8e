package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/controller/recovery"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

const signTimeout = 30 * time.Second

// Certificates serves protocol.CertificatesPath, for agents that do not ask on their streams.
func (f *Fleet) Certificates(r *http.Request, request protocol.CertificateRequest) (protocol.Certificates, error) {
	identity, err := f.Site.Agent(r)
	if err != nil {
		return nil, err
	}
	return f.sign(r.Context(), identity.Name, identity.Key, auth.TermsOf(r), request)
}

func (f *Fleet) signOnStream(s *session, request *protocol.CertificateRequest) {
	ctx, cancel := context.WithTimeout(context.Background(), signTimeout)
	defer cancel()
	began, code := time.Now(), http.StatusOK
	certificates, err := f.sign(ctx, s.host, s.key, s.terms, *request)
	signed := &protocol.Signed{Certificates: certificates}
	if err != nil {
		signed.Error, code = err.Error(), http.StatusServiceUnavailable
		if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
			code = int(known.Status().Code)
		}
	}
	s.audit(protocol.CertificatesPath, began, code)
	s.signing.Store(false)
	s.stream.Send(protocol.Down{Signed: signed})
}

// mayAsk returns the allocation of a host that may have something signed under a claim.
func (f *Fleet) mayAsk(view store.View, host, key, claimUID string, terms auth.AgentTerms) (*record.Allocation, error) {
	if err := f.Clock.Check(); err != nil {
		return nil, route.Errorf(http.StatusServiceUnavailable, "%v", err)
	}
	if _, ended := f.Site.Judge(view, terms, time.Now()); ended {
		return nil, route.Errorf(http.StatusUnauthorized, "the certificate of host %q has expired, or is not from this site's present CA", host)
	}
	allocation, claim := record.HolderOf(view, host)
	if claim == nil || claim.UID != claimUID || !record.Identities.Get(view, host).HasKey(key) {
		return nil, route.Errorf(http.StatusForbidden, "host %q does not hold that claim", host)
	}
	if unverified := record.UnverifiedHosts.Get(view, host); unverified != nil {
		if !recovery.SharesAuthority(view, unverified) {
			return nil, route.Errorf(http.StatusConflict, "the site was restored from a backup, and may have older CAs than host %q; see `muster restore review`", host)
		}
		if awaited := recovery.AwaitedSeals(view, unverified); len(awaited) > 0 {
			return nil, route.Errorf(http.StatusConflict,
				"the site was restored from a backup, and has yet to learn from %s whether host %q was revoked since; see `muster restore review`", text.List(awaited), host)
		}
	}
	return allocation, nil
}

// sign signs a node's keys, for the claim that it holds at the store's head and no other.
func (f *Fleet) sign(ctx context.Context, host, key string, terms auth.AgentTerms, request protocol.CertificateRequest) (protocol.Certificates, error) {
	view, err := f.Store.Sync(ctx)
	if err != nil {
		return nil, err
	}
	allocation, err := f.mayAsk(view, host, key, request.Claim, terms)
	if err != nil {
		return nil, err
	}
	plans, claim := plan.ForCluster(view, allocation), allocation.ClaimOn(host)
	signed := protocol.Certificates{}
	for name, encoded := range request.PublicKeys {
		pair, profile, ok := plans.Certificate(*claim, name)
		if !ok {
			return nil, route.Errorf(http.StatusForbidden, "host %q has no right to the identity %.40q", host, name)
		}
		public, err := pki.ParsePublicKey(encoded)
		if err != nil {
			return nil, route.Errorf(http.StatusBadRequest, "the public key for %s: %v", name, err)
		}
		signer, err := f.signer(pair)
		if err != nil {
			return nil, err
		}
		if signed[name], err = signer.Sign(public, profile, time.Now()); err != nil {
			return nil, err
		}
		signed[name] += plans.Chain(signer, time.Now())
	}
	return signed, nil
}

func (f *Fleet) signer(pair pki.Pair) (*pki.Authority, error) {
	if known, ok := f.signers.Get(pair); ok {
		return known.(*pki.Authority), nil
	}
	parsed, err := pair.Authority()
	if err == nil {
		f.signers.Add(pair, parsed)
	}
	return parsed, err
}

// File serves a release file. Idle hosts that fetch ahead wait in line, so that a new Release does not starve a claimed host.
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
