// Package progress waits for clusters and Apps to roll out, and shows meanwhile what each host is doing.
package progress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const (
	// unschedulableGrace lets hosts from the same input join before a cluster counts as not fitting.
	unschedulableGrace = 3 * time.Second
	// stuckGrace lets an App outlast a registry's hiccup, or a crash while a neighbour starts.
	stuckGrace   = 30 * time.Second
	refreshEvery = 200 * time.Millisecond
	// With more targets than mostFollowed, changes never pause, and looking after each would keep a processor busy.
	mostFollowed = 20
)

// Target is a Cluster or an App as it was applied.
type Target struct {
	Namespace, Name string
	UID             types.UID
	Generation      int64
	IsApp           bool
}

// TargetOf returns the target for an object as the manager has just stored it.
func TargetOf(stored metav1.Object, isApp bool) Target {
	return Target{Namespace: stored.GetNamespace(), Name: stored.GetName(), UID: stored.GetUID(), Generation: stored.GetGeneration(), IsApp: isApp}
}

// Kind is "app" or "cluster".
func (t Target) Kind() string {
	if t.IsApp {
		return "app"
	}
	return "cluster"
}

// Wait returns nil once every target is Ready and has rolled out its generation or a later one. It outlasts a manager's
// restart. It gives up when a target does not fit, holds data, is stuck or is deleted, or after timeout unless that is 0. Progress goes to out.
func Wait(ctx context.Context, manager *client.Client, targets []Target, timeout time.Duration, out io.Writer) error {
	started := time.Now()
	site := watchSite(ctx, manager, targets)
	defer site.stop()
	screen := newDisplay(out)
	refresh := time.NewTicker(refreshEvery)
	defer refresh.Stop()
	changed := site.changed
	if len(targets) > mostFollowed {
		changed = nil
	}
	unfitSince, heldSince, stuckSince := started, started, started
	mismatchedSince := started
	for {
		now := site.view()
		now.elapsed = time.Since(started)
		unfit := now.where(rollout.isUnschedulable)
		if len(unfit) == 0 || now.trouble != nil {
			unfitSince = time.Now()
		}
		held := now.where(rollout.holdsData)
		if len(held) == 0 || now.trouble != nil {
			heldSince = time.Now()
		}
		mismatched := now.where(rollout.isMismatched)
		if len(mismatched) == 0 || now.trouble != nil {
			mismatchedSince = time.Now()
		}
		stuck := now.stuck()
		if len(stuck) == 0 || now.trouble != nil {
			stuckSince = time.Now()
		}
		var failure error
		switch pending, deleted := now.where(rollout.isPending), now.where(rollout.isDeleted); {
		case len(pending) == 0:
			screen.finish(now)
			return nil
		case len(deleted) > 0:
			failure = fmt.Errorf("%s is deleted, or being deleted; apply it again once it is gone", deleted[0].title())
		case time.Since(unfitSince) >= unschedulableGrace:
			failure = explain(ctx, manager, unfit, "", "It stays queued, and proceeds by itself once it fits.")
		case time.Since(heldSince) >= unschedulableGrace:
			failure = explain(ctx, manager, held, "", "The rest of the change goes on, and the hosts leave by themselves once they hold no data.")
		case time.Since(mismatchedSince) >= unschedulableGrace:
			failure = explain(ctx, manager, mismatched, "", "The rest of the spec is in place, and no host moves by itself.")
		case time.Since(stuckSince) >= stuckGrace:
			failure = explain(ctx, manager, stuck, "", "It stays applied, and proceeds by itself once that is mended.")
		case timeout > 0 && now.elapsed >= timeout:
			failure = explain(ctx, manager, pending, fmt.Sprintf("timed out after %s: ", timeout), "The manager keeps working on it.")
			if now.trouble != nil {
				failure = errors.Join(failure, fmt.Errorf("that may be out of date, since the manager does not answer: %w", now.trouble))
			}
		}
		if failure != nil {
			screen.finish(now)
			return failure
		}
		screen.show(now)
		select {
		case <-changed:
		case <-refresh.C:
		case <-ctx.Done():
			return errors.New("interrupted; the manager keeps working on what was applied")
		}
	}
}

// explain says what blocks each rollout, with the last log lines of the programs that fail.
func explain(ctx context.Context, manager *client.Client, blocked []rollout, opening, closing string) error {
	const hostsShown, logLines = 3, 15
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	text := opening
	for _, r := range blocked {
		text += fmt.Sprintf("%s: %s\n", r.title(), r.state())
		hosts := r.byUrgency()
		for _, host := range hosts[:min(len(hosts), hostsShown)] {
			if urgency(host) == settled {
				break
			}
			text += fmt.Sprintf("  %s: %s\n", host.Name, Step(host))
			text += logTail(ctx, manager, host, logLines)
		}
	}
	return errors.New(text + closing)
}

func logTail(ctx context.Context, manager *client.Client, host *api.Host, lines int) string {
	if host.Status.Progress == nil || host.Status.Progress.Program == "" {
		return ""
	}
	program := Clean(host.Status.Progress.Program)
	if len(content.IsPathSegmentName(program)) > 0 {
		// The name goes into a request made with the user's rights.
		return ""
	}
	log, err := manager.HostLogs(ctx, host.Name, program, lines)
	if err != nil {
		return fmt.Sprintf("    the log of %s cannot be read: %s\n", program, Clean(err.Error()))
	}
	return fmt.Sprintf("    last lines of %s:\n%s", program, indent(CleanLines(log), "    | "))
}
