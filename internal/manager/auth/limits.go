package auth

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

const (
	maxBodyBytes = 3 << 20
	bodyTimeout  = time.Minute
	// callersKept bounds the limiter's memory. A caller that is forgotten starts afresh.
	callersKept = 100_000
	// maxQueryBytes bounds selectors, which are matched against every object.
	maxQueryBytes = 4 << 10
	// maxUploads is how many snapshots one agent may send at once: a new attempt, beside one that hangs.
	maxUploads = 2
)

// allowance is what one caller, or all of one tenant's together, may ask of one manager.
type allowance struct {
	perSecond rate.Limit
	burst     int
	// open counts requests at once, watches included; 0 means any number.
	open int
	// trusted callers upload files and hold streams, so each route sets its own limit on their bodies.
	trusted bool
	// metered callers are also charged for the bytes that they read and write.
	metered bool
}

func allowanceOf(caller *Caller) allowance {
	switch {
	case caller.Name == "":
		// Behind the front door or a NAT, all the hosts of a site join from one address.
		return allowance{perSecond: 1000, burst: 30_000}
	case caller.Role == api.RoleAdmin:
		return allowance{perSecond: 5000, burst: 50_000, trusted: true}
	case caller.IsMachine():
		return allowance{perSecond: 50_000, burst: 100_000, trusted: true}
	case caller.Role == api.RoleAgent:
		return allowance{perSecond: 50, burst: 1000, open: 200}
	}
	return allowance{perSecond: 200, burst: 2000, open: 200, metered: true}
}

// Limits keeps one caller from using up a manager.
type Limits struct {
	mu sync.Mutex
	// Strangers are kept apart, so that a crowd of them cannot push the others out.
	known, strangers *lru.Cache
}

type account struct {
	requests      *rate.Limiter
	bytes         *meter.Account
	open, uploads int
	refused       bool
}

type accountKey struct {
	role api.Role
	name string
}

// NewLimits returns Limits that know no caller yet.
func NewLimits() *Limits {
	return &Limits{known: lru.New(callersKept), strangers: lru.New(callersKept)}
}

// keyOf counts all of a tenant's tokens and logins as one. A login that has several namespaces counts for the one in its path.
func keyOf(caller *Caller, path string) accountKey {
	namespaces := slices.Concat(caller.Namespaces, caller.Viewed)
	if len(namespaces) == 0 || caller.Role == api.RoleAdmin {
		return accountKey{caller.Role, caller.Name}
	}
	_, rest, _ := strings.Cut(path, "/namespaces/")
	namespace, _, _ := strings.Cut(rest, "/")
	if !slices.Contains(namespaces, namespace) {
		namespace = slices.Min(namespaces)
	}
	return accountKey{api.RoleTenant, "tenant " + namespace}
}

func isUpload(caller *Caller, r *http.Request) bool {
	return caller.Role == api.RoleAgent && r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, protocol.SnapshotsPath)
}

// Enter counts a request. If err is nil, serve it with ctx, and call leave when it ends.
// Otherwise again says that the caller's last was refused too.
func (l *Limits) Enter(caller *Caller, r *http.Request, now time.Time) (ctx context.Context, leave func(), again bool, err error) {
	allowed, uploads := allowanceOf(caller), 0
	accounts, key := l.known, keyOf(caller, r.URL.Path)
	if caller.Name == "" {
		accounts, key.name = l.strangers, networkOf(r.RemoteAddr)
	}
	if isUpload(caller, r) {
		uploads = 1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	found, ok := accounts.Get(key)
	if !ok {
		found = &account{requests: rate.NewLimiter(allowed.perSecond, allowed.burst)}
		accounts.Add(key, found)
	}
	a, ctx := found.(*account), r.Context()
	switch {
	case allowed.open > 0 && a.open >= allowed.open:
		err = route.Errorf(http.StatusTooManyRequests, "%s has %d requests open, which is the most; close some watches", key.name, a.open)
	case a.uploads+uploads > maxUploads:
		err = route.Errorf(http.StatusTooManyRequests, "%s is sending %d snapshots, which is the most; wait for those", key.name, a.uploads)
	case !a.requests.AllowN(now, 1):
		err = route.Errorf(http.StatusTooManyRequests, "%s makes more than %.0f requests a second; slow down", key.name, allowed.perSecond)
	case allowed.metered:
		if a.bytes == nil {
			a.bytes = meter.NewAccount(key.name)
		}
		if ctx = a.bytes.Open(ctx); r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 {
			err = meter.Of(ctx).Write(expectedBytes(r))
		}
	}
	if again, a.refused = a.refused, err != nil; err != nil {
		return nil, nil, again, err
	}
	a.open, a.uploads = a.open+1, a.uploads+uploads
	return ctx, func() {
		meter.Of(ctx).Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		a.open, a.uploads = a.open-1, a.uploads-uploads
	}, false, nil
}

// expectedBytes is the size of a body before it is read. One that is too large will not be.
func expectedBytes(r *http.Request) int {
	switch {
	case r.ContentLength < 0:
		return maxBodyBytes
	case r.ContentLength > maxBodyBytes:
		return 0
	}
	return int(r.ContentLength)
}

// networkOf gives the /64 of an IPv6 address, since one machine can take any address in that.
func networkOf(remote string) string {
	parsed, _ := netip.ParseAddrPort(remote)
	address := parsed.Addr().Unmap()
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// LimitBody bounds the size of a request's query and body, and the time that the body may take to arrive.
func LimitBody(w http.ResponseWriter, r *http.Request, caller *Caller) error {
	if len(r.URL.RawQuery) > maxQueryBytes && !allowanceOf(caller).trusted {
		return route.Errorf(http.StatusRequestEntityTooLarge, "the request's query has %d bytes, and the most is 4 KiB; use a shorter selector", len(r.URL.RawQuery))
	}
	if r.ContentLength == 0 || allowanceOf(caller).trusted {
		return nil
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	// That route reads only what it has ordered, and has limits of its own.
	if isUpload(caller, r) {
		return nil
	}
	if r.ContentLength > maxBodyBytes {
		return route.Errorf(http.StatusRequestEntityTooLarge, "the request has %d bytes, and the most is 3 MiB", r.ContentLength)
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	return nil
}
