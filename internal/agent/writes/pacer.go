// Package writes makes Muster's writes to a tenant's cluster. The tenant may refuse, delay or undo any of them,
// so none holds up another, each backs off, and one that does not hold says who is in the way.
package writes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/internal/agent/supervisor"
)

const (
	// Timeout outlasts the API server's own, so that a webhook which hangs is named in the answer.
	Timeout = 40 * time.Second
	// LongestPause is the most time between two tries of a write.
	LongestPause = 15 * time.Second
	// RoundsOfAFight is how often a write is undone, each time within Holds, before that counts as a fight.
	RoundsOfAFight = 4
	Holds          = 20 * time.Second

	// prompt is how long one pass waits for its writes, all told.
	prompt  = time.Second
	perKind = 8
	// mostRaces in a row are put down to a cache that is behind.
	mostRaces = 8
)

// ErrPending means that a write is under way or will be tried again, and that nothing is known against it.
var ErrPending = errors.New("a write is pending")

// Write is one change to one object.
type Write struct {
	// Kind is the object's. Writes to one kind never wait for those to another.
	Kind string
	// What begins a message, as in "cordoning Node h1". With Version it tells this write from all others.
	What, Version string
	// Object, if it exists, says who else writes to it.
	Object metav1.Object
	// Truce, if set, is how to end a fight over it.
	Truce string
	// Repeats is set if it is no fight that the write is asked for again.
	Repeats bool
	// Pause and Timeout are LongestPause and Timeout by default.
	Pause, Timeout time.Duration
	// Do may go on after Pacer.Do has returned.
	Do func(context.Context) error
}

// Advised is a failure that needs no more explaining.
type Advised string

func (a Advised) Error() string { return string(a) }

// Pacer makes writes, for as long as its context lasts.
type Pacer struct {
	ctx     context.Context
	client  kubernetes.Interface
	changed func()
	running sync.WaitGroup

	mu       sync.Mutex
	states   map[string]*state
	underWay map[string]int
	waited   time.Duration
}

type state struct {
	busy, awaited bool
	// asked is when the write was last wanted or made, and next the earliest time for another try.
	asked, next time.Time
	// failures are in a row, and so are the rounds in which it was made.
	failures, rounds int
	failure, fight   error
}

// NewPacer returns a Pacer that calls changed, which must not block, when the end of a write is worth another pass.
func NewPacer(ctx context.Context, client kubernetes.Interface, changed func()) *Pacer {
	return &Pacer{ctx: ctx, client: client, changed: changed, states: map[string]*state{}, underWay: map[string]int{}}
}

// Wait returns once no write is under way.
func (p *Pacer) Wait() { p.running.Wait() }

// Do is called in each pass for as long as a write is needed. It returns nil if the write has just been made, and otherwise
// its last failure or ErrPending. It waits only for a write that is likely to be quick.
func (p *Pacer) Do(write Write) error {
	began := time.Now()
	s, ended, patience := p.start(write)
	made := false
	if patience > 0 {
		select {
		case made = <-ended:
		case <-time.After(patience):
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if patience > 0 {
		s.awaited, p.waited = false, p.waited+time.Since(began)
		// It may have ended in the same instant.
		made = made || !s.busy && s.failures == 0
	}
	if made {
		return s.fight
	}
	return cmp.Or(s.failure, s.fight, ErrPending)
}

// start begins a try if one is due, and says for how long to wait for it.
func (p *Pacer) start(write Write) (s *state, ended chan bool, patience time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key, now := write.What+" "+write.Version, time.Now()
	if s = p.states[key]; s == nil || s.isOver(now) {
		s = &state{}
		p.states[key] = s
	}
	if s.asked = now; s.rounds >= RoundsOfAFight && s.fight == nil && !write.Repeats {
		s.fight = Advised(write.What + " does not last: " + Undone(write.Object, write.Truce))
	}
	if s.busy || now.Before(s.next) || p.underWay[write.Kind] >= perKind {
		return s, nil, 0
	}
	if p.underWay[write.Kind] == 0 && s.failure == nil {
		patience = prompt - p.waited
	}
	s.busy, s.awaited, ended = true, patience > 0, make(chan bool, 1)
	p.underWay[write.Kind]++
	p.running.Go(func() { ended <- p.try(write, s) })
	return s, ended, patience
}

func (s *state) isOver(now time.Time) bool { return !s.busy && now.Sub(s.asked) > Holds }

func (p *Pacer) try(write Write, s *state) (made bool) {
	ctx, cancel := context.WithTimeout(p.ctx, cmp.Or(write.Timeout, Timeout))
	defer cancel()
	err := supervisor.Guard(func() error { return write.Do(ctx) })
	failure := err
	if _, advised := errors.AsType[Advised](err); err != nil && !advised {
		failure = Explain(p.ctx, p.client, write.What, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.awaited && (err == nil || s.failure == nil || p.underWay[write.Kind] == perKind) {
		defer p.changed()
	}
	p.underWay[write.Kind]--
	s.busy, s.asked = false, time.Now()
	var pause time.Duration
	switch {
	case err == nil && write.Repeats:
		s.failures, s.failure, pause = 0, nil, LongestPause
	case err == nil:
		if s.failures, s.failure, s.rounds = 0, nil, s.rounds+1; s.rounds >= RoundsOfAFight {
			pause = time.Second << min(s.rounds-RoundsOfAFight, 8)
		}
	case isRace(err) && s.failures < mostRaces:
		if s.failures++; s.failures > mostRaces/2 {
			pause = 10 * time.Millisecond << s.failures
		}
	default:
		s.failure, pause = failure, 100*time.Millisecond<<min(s.failures, 8)
		s.failures++
	}
	s.next = s.asked.Add(min(pause, cmp.Or(write.Pause, LongestPause)))
	return err == nil
}

func isRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)) && obstacleIn(err) == nil
}

// EndPass forgets the writes that are no longer needed. It returns those that keep being undone, also in the moments in which they hold.
func (p *Pacer) EndPass() (fights []error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waited = 0
	now := time.Now()
	maps.DeleteFunc(p.states, func(_ string, s *state) bool { return s.isOver(now) })
	for _, s := range p.states {
		if s.fight != nil {
			fights = append(fights, s.fight)
		}
	}
	slices.SortFunc(fights, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return fights
}

// Failure returns nil for ErrPending, and any other error as it is.
func Failure(err error) error {
	if errors.Is(err, ErrPending) {
		return nil
	}
	return err
}

// Undone describes a fight over an object, which may be nil.
func Undone(object metav1.Object, truce string) string {
	suspects := ""
	if others := OtherWriters(object); len(others) > 0 {
		suspects = fmt.Sprintf(" (it is also written by %.100s)", strings.Join(others, ", "))
	}
	return fmt.Sprintf("something in the cluster keeps undoing that%s. %s", suspects,
		cmp.Or(truce, "Stop that controller, or find the webhook with `kubectl get mutatingwebhookconfigurations`"))
}

// FieldManager is the name under which Muster writes.
const FieldManager = "muster"

// OtherWriters returns those who have set a field of an object, besides Muster and Kubernetes' own programs.
func OtherWriters(object metav1.Object) (names []string) {
	if object == nil {
		return nil
	}
	for _, entry := range object.GetManagedFields() {
		if !slices.Contains([]string{FieldManager, "kubelet", "kube-controller-manager", "kube-scheduler", "kube-apiserver"}, entry.Manager) {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
