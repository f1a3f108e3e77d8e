package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/internal/protocol"
)

var healthAddress = fmt.Sprintf("127.0.0.1:%d", protocol.GatewayHealthPort)

// ErrNoAnswer is what Probe says of a gateway that has not started yet, or hangs.
var ErrNoAnswer = errors.New("the gateway does not answer")

// Probe returns nil if this host's gateway forwards as c says, and the floating address is where it may stay.
func (c Config) Probe(ctx context.Context) error { return c.probe(ctx, http.DefaultClient) }

func (c Config) probe(ctx context.Context, client *http.Client) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+healthAddress+"/readyz?config="+digest(c.encode()), nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return ErrNoAnswer
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	why, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	return errors.New(strings.TrimSpace(string(why)))
}

// question is a Probe as the gateway gets it.
type question struct {
	config string
	answer chan<- error
}

// healthServer passes probes to the gateway's loop, which answers after a pass. So a file that has only just been
// written never makes a gateway look unwell, and a loop that hangs does.
func healthServer(questions chan<- question) *http.Server {
	return &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := make(chan error, 1)
		select {
		case questions <- question{r.URL.Query().Get("config"), answer}:
			if err := <-answer; err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		case <-r.Context().Done():
		}
	})}
}
