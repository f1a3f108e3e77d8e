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

// transfer is the sending or the fetching of the one snapshot that the plan names.
type transfer struct {
	mu     sync.Mutex
	wanted string
	job    *job
}

// job is work in the background. err may be read once done is closed.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// want ends the work on any other snapshot.
func (t *transfer) want(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wanted != key && t.job != nil {
		t.job.cancel()
		<-t.job.done
		t.job = nil
	}
	t.wanted = key
}

// start returns the job for a key, which does work if it is new. It returns nil for a key that is not wanted.
func (t *transfer) start(key string, work func(context.Context) error) *job {
	t.mu.Lock()
	defer t.mu.Unlock()
	if key != t.wanted {
		return nil
	}
	if t.job == nil {
		ctx, cancel := context.WithCancel(context.Background())
		j := &job{cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(j.done)
			defer cancel()
			j.err = work(ctx)
		}()
		t.job = j
	}
	return t.job
}

// forget lets the next start try again.
func (t *transfer) forget(finished *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.job == finished {
		t.job = nil
	}
}

// snapshots is a managerLink's part that implements hostos.Snapshots.
type snapshots struct {
	sending, fetching transfer

	mu      sync.Mutex
	write   func(context.Context, io.Writer) error
	problem string
}

// wantSnapshots ends the transfers that a plan does not ask for. The plan may be nil.
func (m *managerLink) wantSnapshots(node *protocol.Node) {
	var name, digest string
	if node != nil && node.Steward != nil {
		name = node.Steward.Orders.Snapshot
	}
	if node != nil && node.ControlPlane != nil && node.ControlPlane.Etcd.Restore != nil {
		digest = node.ControlPlane.Etcd.Restore.Digest
	}
	m.snapshots.sending.want(name)
	m.snapshots.fetching.want(digest)
}

func (s *snapshots) setProblem(problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problem = problem
}

func (m *managerLink) SendSnapshot(name string, write func(context.Context, io.Writer) error) string {
	s := &m.snapshots
	s.mu.Lock()
	s.write = write
	problem := s.problem
	s.mu.Unlock()
	s.sending.start(name, func(ctx context.Context) error { return m.keepSending(ctx, name) })
	return problem
}

// keepSending tries until a manager has the snapshot.
func (m *managerLink) keepSending(ctx context.Context, name string) error {
	s := &m.snapshots
	defer s.setProblem("")
	lastFine, brokenOff := time.Now(), 0
	for delay := 250 * time.Millisecond; ; delay = min(2*delay, snapshotPatience) {
		s.mu.Lock()
		write := s.write
		s.mu.Unlock()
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
			return nil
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
		// One that keeps breaking off costs etcd and the network dearly each time.
		select {
		case <-time.After(delay * time.Duration(1+brokenOff*brokenOff)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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

func (m *managerLink) FetchSnapshot(ctx context.Context, digest string, keep func(io.Reader) error) error {
	fetching := &m.snapshots.fetching
	j := fetching.start(digest, func(ctx context.Context) error {
		ctx, stall := blob.WatchStall(ctx)
		defer stall.Stop()
		// The manager may first have to copy the file from another.
		stall.Allow(10 * blob.StallTimeout)
		content, err := m.Fetch(ctx, digest)
		if err != nil {
			return err
		}
		defer content.Close()
		return keep(blob.Verified(stall.Reader(content), digest))
	})
	if j == nil {
		return errors.New("the plan does not name that snapshot")
	}
	select {
	case <-j.done:
		fetching.forget(j)
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
