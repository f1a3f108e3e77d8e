package etcdkv

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
)

// Embed runs a one-member etcd in this process, with its data in dir. It listens on no socket.
func Embed(ctx context.Context, dir string) (*Backend, error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls, config.ListenPeerUrls = nil, nil
	config.LogLevel = "error"
	// Muster never reads etcd's history; a minute of it lets a long List finish.
	config.AutoCompactionMode, config.AutoCompactionRetention = "periodic", "1m"
	config.QuotaBackendBytes = 8 << 30
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 500

	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("starting the embedded etcd in %s: %w", dir, err)
	}
	select {
	case <-server.Server.ReadyNotify():
	case <-ctx.Done():
		server.Close()
		return nil, ctx.Err()
	}
	client := v3client.New(server.Server)
	return &Backend{client: client, watches: adapter.WatchServerToWatchClient(v3rpc.NewWatchServer(server.Server)), prefix: "/muster/", close: func() error {
		// An in-process client has no connection, and its Close reports only its own cancellation.
		_ = client.Close()
		server.Close()
		return nil
	}}, nil
}
