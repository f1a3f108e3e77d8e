package manager_test

import (
	"compress/gzip"
	"context"
	"io"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestANewPeerDoesNotCancelASnapshotsUpload(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	begun, finish := make(chan struct{}, 100), make(chan struct{})
	startShopWithSnapshots(s, func(ctx context.Context, to io.Writer) error {
		begun <- struct{}{}
		select {
		case <-finish:
			return gzip.NewWriter(to).Close()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	order, err := s.OrderSnapshot(t.Context(), "default", "shop")
	s.Must(err)
	<-begun
	s.AddHosts(1)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	s.AwaitHost("h2", "runs", func(h *api.Host) bool { return h.Status.Progress != nil && h.Status.Progress.Done })
	close(finish)
	if awaitSnapshot(s, order.Name, func(found api.Snapshot) bool { return found.Name == order.Name }); len(begun) > 0 {
		t.Error("the upload began again")
	}
}
