package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cli/progress"
)

// follow polls work that goes on in the managers until it is over, and prints each new state. It outlasts a manager's
// restart, but not a refusal. A timeout of 0 means none.
func follow(ctx context.Context, env *environment, timeout time.Duration, look func(context.Context) (state string, over bool, err error)) error {
	started, last := time.Now(), ""
	pause := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.02, Cap: 2 * time.Second, Steps: math.MaxInt}
	err := pause.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		state, over, err := look(attempt)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code < http.StatusTooManyRequests || err == nil && over {
			return true, err
		}
		if err != nil {
			state = "no manager answers; still trying"
		}
		if state = progress.Clean(state); state != last && ctx.Err() == nil {
			last = state
			fmt.Fprintf(env.ErrOut, "%5.1fs %s\n", time.Since(started).Seconds(), state)
		}
		if timeout > 0 && time.Since(started) > timeout {
			return false, fmt.Errorf("stopped waiting after %s, at: %s", timeout, last)
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("stopped waiting, at: %s", last)
	}
	return err
}
