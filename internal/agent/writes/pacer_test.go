package writes

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// passes asks for writes ten times a second, and returns what the last one was told.
func passes(p *Pacer, length time.Duration, all ...Write) (err error) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		for _, write := range all {
			err = p.Do(write)
		}
		p.EndPass()
	}
	return err
}

func TestWritesThatFailOrAreUndoneBackOff(t *testing.T) {
	for name, outcome := range map[string]error{"refused": errors.New("no"), "undone": nil} {
		synctest.Test(t, func(t *testing.T) {
			p := NewPacer(t.Context(), nil, func() {})
			var tries atomic.Int32
			write := Write{What: "writing", Do: func(context.Context) error { tries.Add(1); return outcome }}
			_ = passes(p, time.Minute, write)
			tries.Store(0)
			if err := passes(p, 10*LongestPause, write); Failure(err) == nil || tries.Load() < 9 || tries.Load() > 11 {
				t.Errorf("%s, it is tried %d times in ten pauses, and says %v", name, tries.Load(), err)
			}
			if fights := p.EndPass(); (len(fights) == 1) != (outcome == nil) {
				t.Errorf("%s, the fights are %v", name, fights)
			}
			if time.Sleep(Holds + time.Second); p.EndPass() != nil {
				t.Error("a fight outlasts its end")
			}
		})
	}
}

func TestSlowWritesHoldUpNoPassAndNoOtherKind(t *testing.T) {
	for _, takes := range []time.Duration{prompt / 3, Timeout} {
		synctest.Test(t, func(t *testing.T) {
			p, began := NewPacer(t.Context(), nil, func() {}), time.Now()
			defer p.Wait()
			for i := range 100 {
				_ = p.Do(Write{Kind: "Node", What: fmt.Sprint(i), Do: func(context.Context) error { time.Sleep(takes); return nil }})
			}
			var made atomic.Bool
			_ = p.Do(Write{Kind: "Service", Do: func(context.Context) error { made.Store(true); return nil }})
			if synctest.Wait(); !made.Load() || time.Since(began) > prompt {
				t.Errorf("after %s the other write is made: %t", time.Since(began), made.Load())
			}
		})
	}
}
