package agent

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestAHostWhoseClockIsYearsOffSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newScriptedManager(t)
		link := sure(newManagerLink(m.config, sure(loadIdentity(m.config))))
		time.Sleep(3 * pki.Year)
		_, _, first := link.openStream(t.Context())
		if first == nil || !strings.Contains(first.Error(), "check this host's clock") {
			t.Fatalf("the error is %v", first)
		}
		time.Sleep(time.Minute)
		if _, _, second := link.openStream(t.Context()); second == nil || second.Error() != first.Error() {
			t.Errorf("each attempt would be logged:\n%v\n%v", first, second)
		}
	})
}

func TestInALargeSiteASlowManagerIsGivenLongerBeforeTheNextIsDialled(t *testing.T) {
	for redial, want := range map[time.Duration]time.Duration{0: time.Second, time.Second: 3 * time.Second, time.Minute: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			m, dialled := newScriptedManager(t), make(chan time.Time, 2)
			var slow atomic.Bool
			dial := m.config.Dial
			m.config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if !slow.Load() {
					return dial(ctx, network, address)
				}
				dialled <- time.Now()
				<-ctx.Done()
				return nil, ctx.Err()
			}
			m.connect()
			conn := m.accept(pong, protocol.Down{Welcome: &protocol.Welcome{Heartbeat: testHeartbeat}},
				protocol.Down{Pace: &protocol.Pace{Redial: redial}}, protocol.Down{Managers: []string{"a"}})
			slow.Store(true)
			_ = conn.Close()
			if first := <-dialled; (<-dialled).Sub(first) != want {
				t.Errorf("with a redial of %s the second was dialled after %s", redial, time.Since(first))
			}
		})
	}
}
