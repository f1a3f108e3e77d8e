package fleet

import (
	"net/http"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/protocol"
)

// requestLimits has a limiter for each cluster that has asked lately.
type requestLimits struct {
	mu        sync.Mutex
	byCluster *lru.Cache
}

func (p *requestLimits) allow(cluster string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	limiter, known := p.byCluster.Get(cluster)
	if !known {
		limiter = rate.NewLimiter(protocol.RequestsPerSecond, protocol.RequestsAtOnce)
		p.byCluster.Add(cluster, limiter)
	}
	return limiter.(*rate.Limiter).Allow()
}

// RequestSigner returns what serves protocol.RequestsPath.
func (f *Fleet) RequestSigner() func(*http.Request, protocol.ApprovedRequest) (protocol.SignedRequest, error) {
	limits := &requestLimits{byCluster: lru.New(10000)}
	return func(r *http.Request, request protocol.ApprovedRequest) (signed protocol.SignedRequest, err error) {
		identity, err := f.Site.Agent(r)
		if err != nil {
			return signed, err
		}
		stewardOf := func(view store.View) (*record.Allocation, error) {
			allocation, err := f.mayAsk(view, identity.Name, identity.Key, request.Claim, auth.TermsOf(r))
			if err == nil && allocation.Steward != identity.Name {
				return nil, route.Errorf(http.StatusForbidden, "host %q is not its cluster's steward", identity.Name)
			}
			return allocation, err
		}
		allocation, err := stewardOf(f.Store.Snapshot())
		if err != nil {
			return signed, err
		}
		if !limits.allow(allocation.Name) {
			return signed, route.Errorf(http.StatusTooManyRequests, "a cluster gets %d certificates a second; the request will be sent again", protocol.RequestsPerSecond)
		}
		wanted, refusal := trust.ReadRequest(request)
		if refusal != "" {
			return protocol.SignedRequest{Refusal: refusal}, nil
		}
		err = f.Store.Update(r.Context(), func(tx *store.Tx) error {
			allocation, err := stewardOf(tx)
			if err == nil {
				signed, err = wanted.Sign(tx, allocation)
			}
			return err
		})
		return signed, err
	}
}
