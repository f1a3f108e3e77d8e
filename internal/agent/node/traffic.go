package node

import (
	"context"
	"io"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
)

// fetchAddOns tries for as long as it takes, and never fails: a node is whole without them.
func fetchAddOns(ctx context.Context, t *task) error {
	pauses := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}
	_ = pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := t.os.KeepAddOns(t.config.Node.AddOns, func(digest string, to io.Writer) error {
			ctx, stall := blob.WatchStall(ctx)
			defer stall.Stop()
			content, err := t.manager.Fetch(ctx, digest)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.Copy(to, blob.Verified(stall.Reader(content), digest))
			return err
		})
		if err != nil && ctx.Err() == nil {
			t.log.Warn("cannot fetch the add-ons yet", "error", err)
		}
		return err == nil, nil
	})
	return nil
}

// reportSessions never fails: a session that is down is no fault of the host's, and must hold up no rollout.
func reportSessions(ctx context.Context, t *task) error {
	asking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	routers := t.config.Node.Announce.Routers
	sessions, err := t.os.Sessions(asking, routers)
	if err != nil {
		for _, router := range routers {
			sessions = append(sessions, api.BGPSession{Peer: router.Address.String(), Cause: "the host's announcer does not answer"})
		}
	}
	if ctx.Err() == nil {
		t.report.BGP(sessions)
	}
	return nil
}
