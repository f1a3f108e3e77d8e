package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// session is one stream from one agent.
type session struct {
	host, key, instance string
	stream              *protocol.Stream[protocol.SizedUp, protocol.Down]
	// closed is closed when this manager hangs up, and ended once the stream is no longer served.
	closed, ended chan struct{}
	closing       sync.Once
	// skew is a time.Duration: how far the host's clock is ahead.
	skew atomic.Int64
	// versionSkew is why this manager cannot direct the agent, if it cannot.
	versionSkew string
	// terms are those of the stream's certificate, and renews is the agent's word that it can replace that.
	terms  auth.AgentTerms
	renews bool
	// asked is when it was last asked to, in Unix seconds.
	asked   atomic.Int64
	denials denialGuard
	// linked is set once the host's Link names this manager.
	linked atomic.Bool
	// telling orders the lists of managers, and told is the last one sent.
	telling sync.Mutex
	told    []string

	mu sync.Mutex
	// revision and offered describe the newest plan, so that an older or an equal one is not sent after it.
	revision uint64
	offered  string
	// unsent waits for the sender, which exists only while sending is true. A slow agent skips plans and delays no other.
	unsent  *protocol.Plan
	sending bool
	lastID  uint64
	waiting map[uint64]chan *protocol.Reply
}

func newSession(identity *record.Identity, instance string, stream *protocol.Stream[protocol.SizedUp, protocol.Down]) *session {
	return &session{host: identity.Name, key: identity.Key, instance: instance, stream: stream, closed: make(chan struct{}), ended: make(chan struct{})}
}

func (s *session) close() {
	s.closing.Do(func() { close(s.closed) })
	s.stream.Close()
}

func (s *session) isEnrolled(view store.View) bool {
	return record.Identities.Get(view, s.host).HasKey(s.key)
}

func (s *session) offer(revision uint64, plan protocol.Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision < s.revision {
		return
	}
	s.revision, plan = revision, markSnapshotOrder(s.withinSkew(plan))
	if s.offered == plan.Summary() {
		return
	}
	s.offered, s.unsent = plan.Summary(), &plan
	if !s.sending {
		s.sending = true
		go s.sendPlans()
	}
}

func (s *session) sendPlans() {
	for {
		s.mu.Lock()
		plan := s.unsent
		s.unsent, s.sending = nil, plan != nil
		s.mu.Unlock()
		if plan == nil {
			return
		}
		s.stream.Send(protocol.Down{Plan: plan})
	}
}

func (s *session) call(ctx context.Context, call protocol.Call) (*protocol.Reply, error) {
	answer := make(chan *protocol.Reply, 1)
	s.mu.Lock()
	s.lastID++
	call.ID = s.lastID
	if s.waiting == nil {
		s.waiting = map[uint64]chan *protocol.Reply{}
	}
	s.waiting[call.ID] = answer
	s.mu.Unlock()
	defer s.deliver(&protocol.Reply{ID: call.ID})

	go s.stream.Send(protocol.Down{Call: &call})
	select {
	case reply := <-answer:
		return reply, nil
	case <-s.ended:
		return nil, errors.New("its stream ended")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *session) deliver(reply *protocol.Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, ok := s.waiting[reply.ID]; ok {
		answer <- reply
		delete(s.waiting, reply.ID)
	}
}
