package auth

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/api"
)

// admitted returns how many of so many requests in one instant get in.
func admitted(t *testing.T, limits *Limits, caller *Caller, from string, now time.Time, requests int) (count int) {
	for range requests {
		_, leave, _, err := limits.Enter(caller, &http.Request{Method: http.MethodGet, URL: &url.URL{}, RemoteAddr: from}, now)
		if err == nil {
			leave()
			count++
		} else if !apierrors.IsTooManyRequests(err) {
			t.Fatal(err)
		}
	}
	return count
}

func TestEachTenantAndStrangerHasItsOwnRate(t *testing.T) {
	limits, now := NewLimits(), time.Now()
	shop, blog := &Caller{Name: "token:shop", Role: api.RoleTenant, Namespaces: []string{"shop"}}, &Caller{Name: "token:blog", Role: api.RoleTenant, Namespaces: []string{"blog"}}
	for _, step := range []struct {
		caller *Caller
		from   string
		after  time.Duration
		want   int
	}{
		{shop, "192.0.2.1:1", 0, 2000},
		{shop, "192.0.2.2:1", 0, 0},
		{&Caller{Name: "token:second", Role: api.RoleTenant, Namespaces: shop.Namespaces}, "192.0.2.3:1", 0, 0},
		{&Caller{Name: "token:viewer", Role: api.RoleViewer, Viewed: shop.Namespaces}, "192.0.2.3:1", 0, 0},
		{blog, "192.0.2.1:1", 0, 2000},
		{shop, "192.0.2.1:1", time.Second, 200},
		{&Caller{}, "192.0.2.1:1", 0, 30_000},
		{&Caller{}, "192.0.2.1:2", 0, 0},
		{&Caller{}, "[2001:db8::1]:1", 0, 30_000},
		{&Caller{}, "[2001:db8::2]:1", 0, 0},
	} {
		if got := admitted(t, limits, step.caller, step.from, now.Add(step.after), step.want+1); got != step.want {
			t.Errorf("%q from %s: %d got in, want %d", step.caller.Name, step.from, got, step.want)
		}
	}
}

func TestTenThousandAgentsBehindOneAddressJoinAndReconnectAtOnce(t *testing.T) {
	limits, now := NewLimits(), time.Now()
	for i := range 10_000 {
		agent := &Caller{Name: fmt.Sprint("h", i), Role: api.RoleAgent}
		if admitted(t, limits, &Caller{}, "192.0.2.1:1", now, 2)+admitted(t, limits, agent, "192.0.2.1:1", now, 20) != 22 {
			t.Fatalf("%s was throttled", agent.Name)
		}
	}
}
