package resident

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// PassEvery is how soon a changed file is followed and flushed rules are back, if no probe comes first.
const PassEvery = time.Second

// Loop paces a program's passes, and answers each probe after the next one. So a file that has only just been
// written never makes a program look unwell, and a loop that hangs does.
type Loop struct {
	program   string
	log       *slog.Logger
	server    *http.Server
	questions chan question
	// asked awaits the end of the pass.
	asked     *question
	complaint string
}

// question is a Probe as the program gets it.
type question struct {
	config string
	answer chan<- error
}

// Listen serves probes, and the program's other routes, at a port of 127.0.0.1.
func Listen(program string, port int, routes *http.ServeMux, log *slog.Logger) (*Loop, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, fmt.Errorf("is it running on this host already? %w", err)
	}
	l := &Loop{program: program, log: log, questions: make(chan question), server: &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: routes}}
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		answer := make(chan error, 1)
		select {
		case l.questions <- question{r.URL.Query().Get("config"), answer}:
			if err := <-answer; err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		case <-r.Context().Done():
		}
	})
	go func() { _ = l.server.Serve(listener) }()
	return l, nil
}

// Close stops serving.
func (l *Loop) Close() error { return l.server.Close() }

// Passed takes the Digest of the file that the program follows, and what keeps it from being ready.
func (l *Loop) Passed(config string, trouble error) {
	if now := fmt.Sprint(trouble); now != l.complaint {
		l.complaint = now
		l.log.Info("the "+l.program+"'s state has changed", "ready", trouble == nil, "trouble", trouble)
	}
	if l.asked == nil {
		return
	}
	if trouble == nil && l.asked.config != config {
		trouble = errors.New("it follows another configuration")
	}
	l.asked.answer <- trouble
	l.asked = nil
}

// Changes are what makes a pass due early.
type Changes[State any] struct {
	Cluster <-chan State
	// Peer is about the programs that this one relies on.
	Nodes, Rules, Peer <-chan struct{}
}

// Await returns true once the next pass is due, and false once ctx ends. It puts a new state of the cluster into cluster.
func Await[State any](ctx context.Context, l *Loop, changes Changes[State], cluster *State) bool {
	select {
	case q := <-l.questions:
		l.asked = &q
	case *cluster = <-changes.Cluster:
	case <-changes.Nodes:
	case <-changes.Rules:
	case <-changes.Peer:
	case <-time.After(PassEvery):
	case <-ctx.Done():
		return false
	}
	return true
}
