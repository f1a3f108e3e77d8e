// Package resident has what the gateway and the announcer share: each follows a file, and answers its agent's probes from its own loop.
package resident

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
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
