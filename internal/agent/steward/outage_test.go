package steward

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestALongOutageIsExplainedOnce(t *testing.T) {
	down := outage{since: time.Now()}
	if early := down.explain("h1", errors.New("starting"), down.since.Add(slowestStart)); early != "" {
		t.Errorf("a slow start is taken for a fault: %s", early)
	}
	first := down.explain("h1", errors.New("unknown authority"), down.since.Add(2*slowestStart))
	if later := down.explain("h1", errors.New("other words"), down.since.Add(3*slowestStart)); !strings.Contains(first, "unknown authority") || later != first {
		t.Errorf("first %q, then %q", first, later)
	}
}
