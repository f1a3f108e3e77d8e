package route

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/muster/muster/api"
)

// orderPatience is how long a write waits for the one before it, which may have been lost or sent to another manager.
const orderPatience = 5 * time.Second

// Order heeds api.OrderHeader.
type Order struct {
	mu sync.Mutex
	// recent has a *place for each write that has come or is awaited.
	recent *lru.Cache
}

// place's channel is closed once later writes cannot overtake this one.
type place struct {
	passed chan struct{}
	pass   func()
}

// NewOrder returns an Order that has seen no write.
func NewOrder() *Order { return &Order{recent: lru.New(4096)} }

func (o *Order) place(series string, number int) *place {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := series + "/" + strconv.Itoa(number)
	if known, ok := o.recent.Get(key); ok {
		return known.(*place)
	}
	p := &place{passed: make(chan struct{})}
	p.pass = sync.OnceFunc(func() { close(p.passed) })
	o.recent.Add(key, p)
	return p
}

type passKey struct{}

// Await holds a request until the one before it has passed. The request passes by Pass, or at the latest by the call to pass.
func (o *Order) Await(w http.ResponseWriter, r *http.Request) (_ *http.Request, pass func()) {
	w.Header().Set(api.OrderHeader, "heeded")
	series, text, _ := strings.Cut(r.Header.Get(api.OrderHeader), "/")
	number, err := strconv.Atoi(text)
	if err != nil || len(series) > 64 {
		return r, func() {}
	}
	if number > 0 {
		select {
		case <-o.place(series, number-1).passed:
		case <-time.After(orderPatience):
		case <-r.Context().Done():
		}
	}
	pass = o.place(series, number).pass
	return r.WithContext(context.WithValue(r.Context(), passKey{}, pass)), pass
}

// Pass lets the next write of a request's series go ahead. It is called once the request's own write has its place in the store's queue.
func Pass(ctx context.Context) {
	if pass, ok := ctx.Value(passKey{}).(func()); ok {
		pass()
	}
}
