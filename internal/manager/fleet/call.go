package fleet

import (
	"context"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

const CallPath = peer.Prefix + "calls/"

// Call asks a host's agent a question, through whichever manager holds its stream.
func (f *Fleet) Call(ctx context.Context, host string, call protocol.Call) (*protocol.Reply, error) {
	view, err := f.Store.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if record.Hosts.Get(view, host) == nil {
		return nil, route.Errorf(http.StatusNotFound, "there is no host %q; `muster get hosts` lists them", host)
	}
	link := record.Links.Get(view, host)
	if link == nil {
		return nil, notConnected(host)
	}
	reply, err := f.callVia(ctx, link, call)
	if err == nil && reply.Error != "" {
		return nil, route.Errorf(http.StatusBadRequest, "host %q: %s", host, boundText(reply.Error))
	}
	return reply, err
}

func (f *Fleet) callVia(ctx context.Context, link *record.Link, call protocol.Call) (*protocol.Reply, error) {
	if link.Manager == f.Name {
		return f.callHere(ctx, link.Name, call)
	}
	holder := record.Members.Get(f.Store.Snapshot(), link.Manager)
	if holder == nil {
		return nil, notConnected(link.Name)
	}
	return peer.Post[protocol.Reply](ctx, f.Peers, holder, CallPath+link.Name, call)
}

func (f *Fleet) CallForPeer(r *http.Request, call protocol.Call) (*protocol.Reply, error) {
	return f.callHere(r.Context(), r.PathValue("host"), call)
}

func (f *Fleet) callHere(ctx context.Context, host string, call protocol.Call) (*protocol.Reply, error) {
	s := f.session(host)
	if s == nil {
		return nil, notConnected(host)
	}
	reply, err := s.call(ctx, call)
	if err != nil {
		return nil, route.Errorf(http.StatusConflict, "the agent of host %q did not answer: %v", host, err)
	}
	reply.Skew = time.Duration(s.skew.Load())
	return reply, nil
}

func notConnected(host string) error {
	return route.Errorf(http.StatusConflict, "host %q has no agent connected; check its power, its network and the muster-agent service", host)
}
