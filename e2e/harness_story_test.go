package e2e

import (
	"context"
	"io"
	"testing"
)

// story is a long test whose steps build on each other. Give it to the helpers in place of the test: what they report
// then goes to the step that is running, while their directories, contexts, output and cleanups last to the story's end.
// A goroutine that outlives its step must not use it.
type story struct {
	testing.TB
	whole *testing.T
}

func newStory(t *testing.T) *story { return &story{t, t} }

// step runs a subtest, and ends the story unless that passes.
func (s *story) step(title string, run func()) {
	s.whole.Helper()
	var step *testing.T
	s.whole.Run(title, func(t *testing.T) {
		s.TB, step = t, t
		defer func() { s.TB = s.whole }()
		run()
	})
	switch {
	case s.whole.Failed():
		s.whole.FailNow()
	case step == nil:
		s.whole.Fatalf("the step %q was left out, but the later ones build on it; run the whole test", title)
	case step.Skipped():
		s.whole.SkipNow()
	}
}

func (s *story) Cleanup(undo func())      { s.whole.Cleanup(undo) }
func (s *story) TempDir() string          { return s.whole.TempDir() }
func (s *story) Context() context.Context { return s.whole.Context() }
func (s *story) Output() io.Writer        { return s.whole.Output() }
