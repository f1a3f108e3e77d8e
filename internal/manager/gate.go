package manager

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/metrics"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

// gate stands before every route. It finds out who is calling, applies their limits, and records the outcome.
// What a caller may do is for each route's guard to say.
type gate struct {
	routes  *route.Table
	site    *auth.Site
	clock   *clock.Guard
	limits  *auth.Limits
	order   *route.Order
	audit   *auditlog.Log
	metrics *metrics.Metrics
}

// unlimited routes say whether a manager is alive. Throttling them would turn one stranger's flood into an outage.
var unlimited = []string{"GET /healthz", "GET /livez", "GET /livez/ping", "GET /readyz", "GET " + protocol.ManagersPath}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started, caller := time.Now(), g.site.Identify(r)
	routeName, verb := g.classify(r)
	ctx, subject := route.WithSubject(route.WithEraseOrder(r.Context(), r))
	r = r.WithContext(ctx)
	throttledAgain := false
	w, finish := onAnswer(w, func(code int) {
		g.metrics.Observe(routeName, verb, code, time.Since(started))
		if !throttledAgain {
			g.audit.Write(auditlog.Entry{
				Time: started, User: caller.Name, Role: string(caller.Role), From: r.RemoteAddr,
				Verb: verb, Path: r.URL.Path, Subject: subject(), Code: code,
				// Only these verbs are sure to heed the query: a delete may carry its options in its body.
				DryRun: slices.Contains([]string{"create", "update", "patch"}, verb) && r.URL.Query().Has("dryRun"),
			})
		}
	})
	// After an answer, or the line at the end, this does nothing. It is for a panic.
	defer finish(http.StatusInternalServerError)

	if !slices.Contains(unlimited, routeName) {
		// An agent's stream says what time its host has.
		if err := g.clock.Check(); err != nil && routeName != "GET "+protocol.StreamPath {
			route.Fail(w, route.Errorf(http.StatusServiceUnavailable, "%v", err))
			return
		}
		metered, leave, again, err := g.limits.Enter(caller, r, started)
		if err != nil {
			throttledAgain = again
			route.Fail(w, err)
			return
		}
		defer leave()
		r = r.WithContext(metered)
	}
	ctx, cancel := g.site.Admit(r, caller)
	defer cancel()
	if caller = auth.CallerOf(ctx); routeName == "GET "+protocol.StreamPath {
		ctx = fleet.WithAudit(ctx, g.auditOf(caller.Name, r.RemoteAddr))
	}
	admitted := r.WithContext(ctx)
	if err := cmp.Or(refuseImpersonation(r), auth.LimitBody(w, admitted, caller)); err != nil {
		route.Fail(w, err)
		return
	}
	// Any other caller's write may be throttled, and those behind it would then overtake it.
	if caller.Role == api.RoleAdmin {
		var pass func()
		admitted, pass = g.order.Await(w, admitted)
		defer pass()
	}
	g.routes.ServeHTTP(w, admitted)
	finish(http.StatusOK)
}

// auditOf records the requests that an agent makes on its stream like those that pass the gate.
func (g *gate) auditOf(host, from string) fleet.Audit {
	return func(path string, began time.Time, code int) {
		g.metrics.Observe("POST "+path, "post", code, time.Since(began))
		g.audit.Write(auditlog.Entry{Time: began, User: host, Role: string(api.RoleAgent), From: from, Verb: "post", Path: path, Code: code})
	}
}

func refuseImpersonation(r *http.Request) error {
	for name := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") {
			return route.Errorf(http.StatusForbidden, "a manager lets no one act as another; to see what a tenant sees, an administrator can make a token for it")
		}
	}
	return nil
}

var (
	resourcePaths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	knownVerbs    = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "head", "post", "put"}
)

// classify names a request's route or resource, and its verb, in words that the caller cannot choose.
func (g *gate) classify(r *http.Request) (routeName, verb string) {
	routeName, verb = cmp.Or(g.routes.Match(r), "/"), strings.ToLower(r.Method)
	if routeName == "/" {
		if info, err := resourcePaths.NewRequestInfo(r); err == nil && info.IsResourceRequest && apiserver.Serves(info.Resource) {
			routeName, verb = info.Resource, info.Verb
		}
	}
	if !slices.Contains(knownVerbs, verb) {
		verb = "other"
	}
	return routeName, verb
}

// onAnswer calls answered once: when the status is known and before the caller gets it, or else when finish is called.
// So a watch or a stream is recorded as it starts.
func onAnswer(w http.ResponseWriter, answered func(code int)) (wrapped http.ResponseWriter, finish func(code int)) {
	var once sync.Once
	finish = func(code int) { once.Do(func() { answered(code) }) }
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) { finish(code); next(code) }
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(data []byte) (int, error) { finish(http.StatusOK); return next(data) }
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(from io.Reader) (int64, error) { finish(http.StatusOK); return next(from) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { finish(http.StatusOK); next() }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { finish(http.StatusSwitchingProtocols); return next() }
		},
	}), finish
}
