package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/internal/durable/blob"
)

const (
	attempts   = 3
	retryDelay = 500 * time.Millisecond
)

var errNotFound = errors.New("there is no such file")

// get hands the body at a URL to read, and starts over a few times if either fails.
func get(ctx context.Context, address string, read func(io.Reader) error) error {
	mayPass := func(err error) bool { return !errors.Is(err, errNotFound) && ctx.Err() == nil }
	err := retry.OnError(wait.Backoff{Steps: attempts, Duration: retryDelay, Factor: 2}, mayPass, func() error { return getOnce(ctx, address, read) })
	switch {
	case errors.Is(err, errNotFound):
		return fmt.Errorf("downloading %s: %w. Check that the version exists", address, err)
	case err != nil:
		return fmt.Errorf("downloading %s: %w. Try again, set HTTPS_PROXY, or on a site without internet use --from", address, err)
	}
	return nil
}

func getOnce(ctx context.Context, address string, read func(io.Reader) error) error {
	ctx, stall := blob.WatchStall(ctx)
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return read(stall.Reader(response.Body))
	case http.StatusNotFound:
		return errNotFound
	default:
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
}
