package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/protocol"
)

const (
	// snapshotPatience is how long a snapshot may fail before that is reported, and how long it must flow to count as under way.
	snapshotPatience = 10 * time.Second
	// mostBrokenOff is how many snapshots may break off on their way before a further one gives no more hope.
	mostBrokenOff = 3
	// spreadTimeout is how long a manager that has a whole snapshot may take to copy it to the others.
	spreadTimeout = 2 * time.Hour
)

// snapshots is the sending of the one snapshot that the plan names. It can take far longer than a plan stands.
type snapshots struct {
	mu     sync.Mutex
	wanted string
	// stop is set once the sending has begun, and waits for its end.
	stop    func()
	write   func(context.Context, io.Writer) error
	problem string
}

// wantSnapshot ends the sending of any snapshot that a plan does not ask for. The plan may be nil.
func (m *managerLink) wantSnapshot(node *protocol.Node) {
	var name string
	if node != nil && node.Steward != nil {
		name = node.Steward.Orders.Snapshot
	}
	s := &m.snapshots
	var stop func()
	s.mu.Lock()
	if s.wanted != name {
		stop, s.stop, s.wanted = s.stop, nil, name
	}
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *snapshots) setProblem(problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problem = problem
}

func (m *managerLink) SendSnapshot(name string, write func(context.Context, io.Writer) error) string {
	s := &m.snapshots
	s.mu.Lock()
	defer s.mu.Unlock()
	if name != s.wanted {
		return ""
	}
	if s.write = write; s.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		var sending sync.WaitGroup
		sending.Go(func() { m.keepSending(ctx, name) })
		s.stop = func() { cancel(); sending.Wait() }
	}
	return s.problem
}

// keepSending tries until a manager has the snapshot.
func (m *managerLink) keepSending(ctx context.Context, name string) {
	s := &m.snapshots
	defer s.setProblem("")
	lastFine, brokenOff := time.Now(), 0
	next := retries(125*time.Millisecond, snapshotPatience/2)
	// One that keeps breaking off costs etcd and the network dearly each time.
	delay := wait.DelayFunc(func() time.Duration { return next() * time.Duration(1+brokenOff*brokenOff) })
	_ = delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		s.mu.Lock()
		latest := s.write
		s.mu.Unlock()
		write := func(ctx context.Context, to io.Writer) error {
			return supervisor.Contain(m.log, "taking a snapshot", func() error { return latest(ctx, to) })
		}
		var first time.Time
		flowed := false
		err := m.try(ctx, func(conn *connection) error {
			first = time.Time{}
			return upload(ctx, conn, name, write, func() {
				if first.IsZero() {
					first = time.Now()
				} else if !flowed && time.Since(first) > snapshotPatience {
					if flowed = true; brokenOff < mostBrokenOff {
						s.setProblem("")
					}
				}
			})
		})
		if err == nil {
			return true, nil
		}
		if ctx.Err() == nil {
			m.log.Warn("a snapshot failed and will be tried again", "snapshot", name, "error", err)
		}
		if flowed {
			lastFine, brokenOff = time.Now(), brokenOff+1
		}
		if time.Since(lastFine) > snapshotPatience || brokenOff >= mostBrokenOff {
			s.setProblem(err.Error())
		}
		return false, nil
	})
}

// upload sends a snapshot as it is written, and calls flowing whenever some of it has gone.
// If write fails the request breaks off, so the manager never takes a part for the whole.
func upload(ctx context.Context, conn *connection, name string, write func(context.Context, io.Writer) error, flowing func()) error {
	watched, stall := blob.WatchStall(ctx)
	defer stall.Stop()
	body, pipe := io.Pipe()
	request, err := http.NewRequestWithContext(watched, http.MethodPut, conn.server.url+protocol.SnapshotsPath+name+"/"+protocol.Streamed, body)
	if err != nil {
		return err
	}
	var writing sync.WaitGroup
	defer func() {
		stall.Stop()
		_ = body.Close()
		writing.Wait()
	}()
	sourceFailure := make(chan error, 1)
	writing.Go(func() {
		buffered := bufio.NewWriterSize(pipe, 256<<10)
		err := write(watched, writerFunc(func(p []byte) (int, error) {
			stall.Allow(blob.StallTimeout)
			flowing()
			return buffered.Write(p)
		}))
		if err == nil {
			err = buffered.Flush()
			stall.Allow(spreadTimeout)
		} else if watched.Err() == nil && !errors.Is(err, io.ErrClosedPipe) {
			sourceFailure <- err
		}
		pipe.CloseWithError(err)
	})
	response, err := (&http.Transport{DialTLSContext: conn.dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		select {
		case err := <-sourceFailure:
			// Another manager would fare no better.
			return refusal(err.Error())
		default:
			return fmt.Errorf("manager %s: %w", conn.server.url, err)
		}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return failureOf(response)
	}
	return nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
