package frontdoor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

const (
	redialPause = 200 * time.Millisecond
	// abandonAfter replaces a silent stream, which a host that lost power would never close.
	abandonAfter = 5 * time.Second
)

var errSilent = fmt.Errorf("it said nothing for %s", abandonAfter)

// follow listens to one manager for as long as it is in the pool.
func (d *door) follow(b *backend) {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: d.trust.tlsConfig(),
		TLSHandshakeTimeout: abandonAfter, DisableKeepAlives: true,
	}
	complained := false
	wait.UntilWithContext(b.wanted, func(ctx context.Context) {
		err := listen(ctx, transport, b.Address, func(roster protocol.Roster) {
			complained = false
			d.pool.heard(b, roster)
		})
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errForeign) || errors.Is(err, syscall.ECONNREFUSED) {
			d.pool.lost(b)
		}
		if !complained {
			d.log.Warn("cannot hear a manager; trying again", "address", b.Address, "cause", err)
		}
		complained = true
	}, redialPause)
}

// listen calls heard at every beat, and returns why the stream ended.
func listen(ctx context.Context, transport http.RoundTripper, address string, heard func(protocol.Roster)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(abandonAfter, func() { cancel(errSilent) })
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+protocol.ManagersPath+"?"+protocol.FollowsRotations, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", protocol.ManagersPath, response.Status)
	}
	var roster protocol.Roster
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if len(lines.Bytes()) > 0 {
			roster = protocol.Roster{}
			if err := json.Unmarshal(lines.Bytes(), &roster); err != nil {
				return fmt.Errorf("reading its roster: %w", err)
			}
		}
		watchdog.Reset(abandonAfter)
		heard(roster)
	}
	return cmp.Or(lines.Err(), io.EOF)
}
