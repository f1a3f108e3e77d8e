package auth

import (
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

const (
	maxBodyBytes = 3 << 20
	bodyTimeout  = time.Minute
	// callersKept bounds the limiter's memory. A caller that is forgotten starts afresh.
	callersKept = 100_000
)

// allowance is what one caller may ask of one manager.
type allowance struct {
	perSecond rate.Limit
	burst     int
	// open counts requests at once, watches included; 0 means any number.
	open int
	// trusted callers upload files and hold streams, so each route sets its own limit on their bodies.
	trusted bool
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
	return allowance{perSecond: 200, burst: 2000, open: 500}
}

// Limits keeps one caller from using up a manager.
type Limits struct {
	mu sync.Mutex
	// Strangers are kept apart, so that a crowd of them cannot push the others out.
	known, strangers *lru.Cache
}

type account struct {
	requests *rate.Limiter
	open     int
	refused  bool
}

type accountKey struct {
	role api.Role
	name string
}

// NewLimits returns Limits that know no caller yet.
func NewLimits() *Limits {
	return &Limits{known: lru.New(callersKept), strangers: lru.New(callersKept)}
}

// Enter counts a request. If err is nil, call leave when it ends. Otherwise again says that the caller's last was refused too.
func (l *Limits) Enter(caller *Caller, remote string, now time.Time) (leave func(), again bool, err error) {
	allowed := allowanceOf(caller)
	accounts, key := l.known, accountKey{caller.Role, caller.Name}
	if caller.Name == "" {
		accounts, key.name = l.strangers, networkOf(remote)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	found, ok := accounts.Get(key)
	if !ok {
		found = &account{requests: rate.NewLimiter(allowed.perSecond, allowed.burst)}
		accounts.Add(key, found)
	}
	a := found.(*account)
	switch {
	case allowed.open > 0 && a.open >= allowed.open:
		err = route.Errorf(http.StatusTooManyRequests, "%s has %d requests open, which is the most; close some watches", key.name, a.open)
	case !a.requests.AllowN(now, 1):
		err = route.Errorf(http.StatusTooManyRequests, "%s makes more than %.0f requests a second; slow down", key.name, allowed.perSecond)
	}
	if again, a.refused = a.refused, err != nil; err != nil {
		return nil, again, err
	}
	a.open++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.open--
	}, false, nil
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

// LimitBody bounds the size of a request's body, and the time that it may take to arrive.
func LimitBody(w http.ResponseWriter, r *http.Request, caller *Caller) error {
	if r.ContentLength == 0 || allowanceOf(caller).trusted {
		return nil
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	// That route reads only what it has ordered, and has limits of its own.
	if caller.Role == api.RoleAgent && r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, protocol.SnapshotsPath) {
		return nil
	}
	if r.ContentLength > maxBodyBytes {
		return route.Errorf(http.StatusRequestEntityTooLarge, "the request has %d bytes, and the most is 3 MiB", r.ContentLength)
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	return nil
}
