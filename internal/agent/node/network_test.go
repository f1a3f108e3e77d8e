package node

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
)

// disturbed is a host whose kernel tells of what is sent on events.
type disturbed struct {
	*rig
	events chan podnet.Disturbance
}

func (d disturbed) WatchNetwork(ctx context.Context, _ []netip.Prefix, tell func(podnet.Disturbance)) error {
	for {
		select {
		case event := <-d.events:
			tell(event)
		case <-ctx.Done():
			return nil
		}
	}
}

func (d disturbed) SetUpNetwork(*protocol.Node) error {
	d.note("set up the network")
	return nil
}

func TestADisturbedNetworkIsRepairedAtOnceAndTheCauseLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simulated.NewWorld(), "a")
		host := disturbed{r, make(chan podnet.Disturbance)}
		r.runner = New(host, r, reporter{r}, slog.New(slog.NewTextHandler(&r.log, nil)))
		r.runner.Follow(planFor("1", "v1"))
		synctest.Wait()
		host.events <- podnet.Disturbance{Cause: "its own work"}
		r.after(10 * time.Second)

		for range 1000 {
			host.events <- podnet.Disturbance{Cause: "the route to 10.1.7.0/24 was removed"}
		}
		if events := r.after(time.Second); len(events) > 2 || !slices.Contains(events, "set up the network") {
			t.Errorf("after a thousand removals the host did %q", events)
		}
		// The rules may be there again, from a saved copy.
		host.events <- podnet.Disturbance{ProxyFlushed: true}
		r.wantInOrder(r.after(0), "start kube-proxy")
		r.wantInOrder(r.after(time.Minute))
		r.wantDone("1")
		r.stopAgent()
		if log := r.log.String(); strings.Contains(log, "its own work") || strings.Count(log, "the route to 10.1.7.0/24") != 5 || strings.Count(log, "restarting kube-proxy") != 1 {
			t.Errorf("the log has:\n%s", log)
		}
	})
}
