package route_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/route"
)

func TestWritesPassInTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		order := route.NewOrder()
		var mu sync.Mutex
		var passed []string
		send := func(header string) {
			go func() {
				request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
				request.Header.Set(api.OrderHeader, header)
				request, _ = order.Await(httptest.NewRecorder(), request)
				mu.Lock()
				defer mu.Unlock()
				passed = append(passed, header)
				route.Pass(request.Context())
			}()
		}
		expect := func(after string, want ...string) {
			t.Helper()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(passed, want) {
				t.Errorf("after %s, %q have passed; want %q", after, passed, want)
			}
			passed = nil
		}
		send("a/2")
		send("a/1")
		send("b/0")
		expect("two writes that came early", "b/0")
		send("a/0")
		expect("the first", "a/0", "a/1", "a/2")
		send("a/1")
		expect("a repeat", "a/1")
		send("nonsense")
		expect("a header without a number", "nonsense")
		send("a/4")
		expect("a write whose forerunner is lost")
		time.Sleep(time.Minute)
		expect("a while", "a/4")
	})
}
