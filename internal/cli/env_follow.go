package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/cli/progress"
)

// follow polls work that goes on in the managers until it is over, and prints each new state. It outlasts a manager's
// restart, but not a refusal. A timeout of 0 means none.
func follow(ctx context.Context, env *environment, timeout time.Duration, look func(context.Context) (state string, over bool, err error)) error {
	started, last := time.Now(), ""
	for {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		state, over, err := look(attempt)
		cancel()
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code < http.StatusTooManyRequests {
			return err
		}
		if err == nil && over {
			return nil
		}
		if err != nil {
			state = "no manager answers; still trying"
		}
		if state = progress.Clean(state); state != last && ctx.Err() == nil {
			last = state
			fmt.Fprintf(env.ErrOut, "%5.1fs %s\n", time.Since(started).Seconds(), state)
		}
		if timeout > 0 && time.Since(started) > timeout {
			return fmt.Errorf("stopped waiting after %s, at: %s", timeout, last)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting, at: %s", last)
		case <-time.After(min(200*time.Millisecond+time.Since(started)/50, 2*time.Second)):
		}
	}
}
