// Package xds configures sites' own Envoys over the aggregated discovery service: each cluster's API servers
// and published ports, and the managers themselves. All of its work belongs to a stream, so it does none without an Envoy.
package xds

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	serverv3 "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/manager/membership/roster"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// StreamPath is the one gRPC method that Handler serves.
const StreamPath = discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName

const (
	// pushPause gathers a burst of changes into one push.
	pushPause = 100 * time.Millisecond
	// confirmEvery bounds, twice over, how long a manager that is cut off from the store keeps its Envoys from a better one.
	confirmEvery = 5 * time.Second
)

// Handler serves StreamPath over HTTP/2. The caller must guard it.
func Handler(records *store.Store, log *slog.Logger) http.Handler {
	server := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, &discovery{records: records, log: log})
	return server
}

type discovery struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	records *store.Store
	log     *slog.Logger
}

// session is one Envoy's stream. The server calls request and response from one goroutine.
type session struct {
	records *store.Store
	log     *slog.Logger
	cache   cachev3.SnapshotCache
	// started gets the selection in the first request.
	started chan Selection
	known   bool
	// sent is the last version of each type.
	sent map[string]string
}

// onlyNode keys a cache that has one Envoy.
type onlyNode struct{}

func (onlyNode) ID(*corev3.Node) string { return "" }

func (d *discovery) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	s := &session{
		records: d.records, log: d.log, cache: cachev3.NewSnapshotCache(false, onlyNode{}, nil),
		started: make(chan Selection, 1), sent: map[string]string{},
	}
	ctx, stop := context.WithCancelCause(stream.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() { stop(s.feed(ctx)) })
	callbacks := serverv3.CallbackFuncs{StreamRequestFunc: s.request, StreamResponseFunc: s.response}
	stop(serverv3.NewServer(ctx, s.cache, callbacks).StreamAggregatedResources(stream))
	feeding.Wait()
	return context.Cause(ctx)
}

func (s *session) request(_ int64, request *discoveryv3.DiscoveryRequest) error {
	if !s.known {
		selection, err := selectionOf(request.GetNode())
		if err != nil {
			return status.Errorf(codes.InvalidArgument, "the node's metadata: %v; make the configuration with `muster gateway envoy-bootstrap`", err)
		}
		s.known = true
		s.started <- selection
	}
	if refusal := request.GetErrorDetail(); refusal != nil {
		s.log.Warn("an Envoy refused its configuration", "node", request.GetNode().GetId(), "type", request.GetTypeUrl(), "cause", refusal.GetMessage())
		// A refusal quotes the version before, and the cache would send the refused one again and again.
		request.VersionInfo = s.sent[request.GetTypeUrl()]
	}
	return nil
}

func (s *session) response(_ context.Context, _ int64, _ *discoveryv3.DiscoveryRequest, response *discoveryv3.DiscoveryResponse) {
	s.sent[response.GetTypeUrl()] = response.GetVersionInfo()
}

// feed keeps the cache current. Until the store has confirmed a state the cache has none, and requests wait:
// an empty or an old answer would make Envoy delete what it serves.
func (s *session) feed(ctx context.Context) error {
	var selection Selection
	select {
	case selection = <-s.started:
	case <-ctx.Done():
		return nil
	}
	names := &resolver{log: s.log}
	view, err := s.confirm(ctx)
	for confirmations := time.Tick(confirmEvery); err == nil; view, err = s.awaitChange(ctx, view, confirmations) {
		all := services(view, selection, names.resolve(ctx, roster.Addresses(view)))
		if err := s.cache.SetSnapshot(ctx, "", snapshotOf(all, record.SiteRanges(view))); err != nil {
			return err
		}
		time.Sleep(pushPause)
	}
	return err
}

func (s *session) confirm(ctx context.Context) (*store.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, confirmEvery)
	defer cancel()
	view, err := s.records.Sync(ctx)
	if err != nil {
		return nil, status.Error(codes.Unavailable, "this manager cannot reach the store")
	}
	return view, nil
}

func (s *session) awaitChange(ctx context.Context, seen *store.Snapshot, confirmations <-chan time.Time) (*store.Snapshot, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-confirmations:
			if _, err := s.confirm(ctx); err != nil {
				return nil, err
			}
		case <-seen.Superseded():
			now := s.records.Snapshot()
			if changes, err := now.Since(seen.Revision()); err != nil || slices.ContainsFunc(changes, affectsServices) {
				return now, nil
			}
			seen = now
		}
	}
}
