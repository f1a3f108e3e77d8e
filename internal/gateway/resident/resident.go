// Package resident has what the gateway and the announcer share: each follows a file, and answers its agent's probes from its own loop.
package resident

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// ErrNoAnswer is what Ask says of a program that has not started yet, or hangs.
var ErrNoAnswer = errors.New("it does not answer")

// Digest names the content of a file.
func Digest(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }

// Ask returns the body of a program's answer at a port of 127.0.0.1, or its complaint as the error.
func Ask(ctx context.Context, client *http.Client, port int, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", port, path), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return nil, ErrNoAnswer
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%.1000s", strings.TrimSpace(string(body)))
	}
	return body, nil
}

// Probe returns nil if the program at a port follows a file with this content, and is well.
func Probe(ctx context.Context, client *http.Client, port int, content []byte) error {
	_, err := Ask(ctx, client, port, "/readyz?config="+Digest(content))
	return err
}

// Question is a Probe as the program gets it.
type Question struct {
	config string
	answer chan<- error
}

// Answer takes the Digest of the file that the program follows, and what keeps it from being ready.
func (q Question) Answer(config string, trouble error) {
	if trouble == nil && q.config != config {
		trouble = errors.New("it follows another configuration")
	}
	q.answer <- trouble
}

// Serve passes probes to the program's loop, which answers after a pass. So a file that has only just been
// written never makes a program look unwell, and a loop that hangs does. It adds that route to the program's others.
func Serve(port int, routes *http.ServeMux) (<-chan Question, io.Closer, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, nil, fmt.Errorf("is it running on this host already? %w", err)
	}
	questions := make(chan Question)
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		answer := make(chan error, 1)
		select {
		case questions <- Question{r.URL.Query().Get("config"), answer}:
			if err := <-answer; err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		case <-r.Context().Done():
		}
	})
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: routes}
	go func() { _ = server.Serve(listener) }()
	return questions, server, nil
}
