package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/gateway/tenant"
)

// followCluster returns the cluster as an earlier process last saw it, if one did, and then each state that the API shows.
func followCluster(ctx context.Context, c Config, log *slog.Logger) (*tenant.State, <-chan *tenant.State, error) {
	access, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the gateway's kubeconfig: %w", err)
	}
	access.QPS, access.UserAgent, access.ContentType = -1, "muster-gateway", runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return nil, nil, err
	}
	saved, err := tenant.Load(c.StateFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("Services are forwarded only once the API answers", "cause", err)
	}
	states := make(chan *tenant.State)
	go tenant.Watch(ctx, client, func(state *tenant.State) {
		select {
		case states <- state:
		case <-ctx.Done():
			return
		}
		if err := state.Save(c.StateFile); err != nil {
			log.Warn("the cluster's Services cannot be kept for a restart", "cause", err)
		}
	})
	return saved, states, nil
}
