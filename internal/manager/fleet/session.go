package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// session is one stream from one agent.
type session struct {
	host, key, instance string
	stream              *protocol.Stream[protocol.SizedUp, protocol.Down]
	// closed is closed when the stream ends, on either side.
	closed  chan struct{}
	closing sync.Once
	// audit records a request that came on the stream.
	audit Audit
	// skew is a time.Duration: how far the host's clock is ahead.
	skew atomic.Int64
	// versionSkew is why this manager cannot direct the agent, if it cannot.
	versionSkew string
	// terms are those of the stream's certificate, and renews is set if the agent says that it can renew that.
	terms  auth.AgentTerms
	renews bool
	// judgeAt is when the certificate is to be judged again, in Unix seconds.
	judgeAt atomic.Int64
	denials denialGuard
	// linked is set once the host's Link names this manager. since is then set, after the Welcome, to a revision that has the Link.
	linked atomic.Bool
	since  atomic.Uint64
	// signing is set while a request for certificates is open.
	signing atomic.Bool
	// pace is the last one sent. It belongs to the goroutine that receives.
	pace protocol.Pace

	mu sync.Mutex
	// revision and offered describe the newest plan, so that an older or an equal one is not sent after it.
	revision uint64
	offered  string
	sealed   sealID
	// told is the last list of managers, and asked when the agent was last asked to renew its certificate.
	told  []string
	asked time.Time
	// unsent waits for the sender, which exists only while sending is true.
	unsent  [slots]*protocol.Down
	sending bool
	lastID  uint64
	waiting map[uint64]chan *protocol.Reply
}

// A slot holds the one message of its kind that waits to be sent. So a slow agent skips those that have been overtaken, and delays no other.
type slot int

const (
	managersSlot slot = iota
	paceSlot
	renewSlot
	planSlot
	escrowSlot
	slots
)

// post needs s.mu held.
func (s *session) post(into slot, message protocol.Down) {
	if s.unsent[into] = &message; !s.sending {
		s.sending = true
		go s.sendPosted()
	}
}

func (s *session) sendPosted() {
	for {
		s.mu.Lock()
		unsent := s.unsent
		s.unsent = [slots]*protocol.Down{}
		sending := unsent != s.unsent
		s.sending = sending
		s.mu.Unlock()
		if !sending {
			return
		}
		for _, message := range unsent {
			if message != nil {
				s.stream.Send(*message)
			}
		}
	}
}

func (s *session) close() {
	s.closing.Do(func() { close(s.closed) })
	s.stream.Close()
}

func (s *session) isEnrolled(view store.View) bool {
	return record.Identities.Get(view, s.host).HasKey(s.key)
}

// isServed reports whether the agent may be sent a plan or a seal made from a view.
// A view from before its Welcome may be older than what another manager has sent it.
func (s *session) isServed(view store.View) bool {
	since := s.since.Load()
	return since != 0 && view.Revision() >= since && s.isEnrolled(view)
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
	case <-s.closed:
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
