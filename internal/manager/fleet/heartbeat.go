package fleet

import (
	"math/bits"
	"time"

	"github.com/muster/muster/internal/protocol"
)

// manyStreams is the number from which a manager asks its agents to ping less often, and to spread out their reconnections.
const manyStreams = 256

// paceFor changes only when the number of streams doubles or halves.
func paceFor(streams int64, heartbeat time.Duration) protocol.Pace {
	if streams < manyStreams {
		return protocol.Pace{}
	}
	return protocol.Pace{
		// That leaves a ping, or its answer, one heartbeat to arrive.
		Ping: (protocol.MissedHeartbeats - 1) * heartbeat,
		// About a millisecond for each agent. One whose stream alone has ended must be back within two heartbeats.
		Redial: min(time.Millisecond<<(bits.Len64(uint64(streams))-1), heartbeat*3/2),
	}
}

// heard does a stream's periodic work whenever its agent says anything. It needs no timer, since a stream that stays quiet is closed.
func (f *Fleet) heard(s *session) {
	if time.Now().Unix() >= s.judgeAt.Load() {
		f.judgeCertificate(s)
	}
	if pace := paceFor(f.streams.Load(), f.Heartbeat); pace != s.pace {
		s.pace = pace
		s.mu.Lock()
		defer s.mu.Unlock()
		s.post(paceSlot, protocol.Down{Pace: new(pace)})
	}
}

func (f *Fleet) pinged(s *session, clock time.Time) {
	if f.heard(s); clock.IsZero() {
		return
	}
	f.Clock.Heard(s.host, clock)
	skew := time.Until(clock)
	if old := time.Duration(s.skew.Swap(int64(skew))); protocol.ClockProblem(old) != protocol.ClockProblem(skew) {
		f.changed(s.host)
	}
}
