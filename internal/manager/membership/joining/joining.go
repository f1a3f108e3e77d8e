// Package joining is how a new manager asks its way into a site, and how it then shares its port with its peers.
package joining

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Path is where a manager takes a Request.
const Path = "/members/v1/join"

// Request asks to become a manager.
type Request struct {
	Token string `json:"token"`
	Name  string `json:"name"`
	// Address is where the newcomer's member of the embedded store will be. It is empty if the newcomer has --store.
	Address string `json:"address,omitempty"`
}

// Welcome is all that a new manager needs.
type Welcome struct {
	// EncryptionKey is a keyring.Ring.
	EncryptionKey []byte `json:"encryptionKey"`
	// Invitation is nil for a store that runs elsewhere.
	Invitation *kv.Invitation `json:"invitation,omitempty"`
}

// Ask tries the managers one after another until one says yes or no. It sends the token only to one whose CA the token pins.
func Ask(ctx context.Context, servers []string, request Request, log *slog.Logger) (Welcome, error) {
	token, err := protocol.ParseToken(request.Token)
	if err != nil {
		return Welcome{}, errors.New("the join token is malformed or cut short; copy the whole line that `muster member token` prints")
	}
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true, TLSHandshakeTimeout: 3 * time.Second, DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{
			// The usual verification needs the CA, which is known only by its fingerprint so far.
			InsecureSkipVerify: true,
			VerifyConnection:   func(state tls.ConnectionState) error { return verifyPinned(state.PeerCertificates, token.Authority) },
		},
	}}
	var welcome Welcome
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}
	err = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		for _, server := range servers {
			welcome, err = ask(ctx, client, server, request)
			if refusal, refused := errors.AsType[*kv.Refusal](err); refused {
				return true, fmt.Errorf("cannot join through %s: %w", server, refusal)
			}
			if err == nil || ctx.Err() != nil {
				return true, err
			}
			log.Warn("cannot join yet; trying again", "through", server, "error", err)
		}
		return false, nil
	})
	return welcome, err
}

func ask(ctx context.Context, client *http.Client, server string, request Request) (welcome Welcome, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return welcome, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(server, "/")+Path, bytes.NewReader(body))
	if err != nil {
		return welcome, err
	}
	response, err := client.Do(post)
	if err != nil {
		return welcome, err
	}
	defer response.Body.Close()
	answer := json.NewDecoder(io.LimitReader(response.Body, 1<<20))
	if response.StatusCode == http.StatusOK {
		err = answer.Decode(&welcome)
		return welcome, err
	}
	status := metav1.Status{Message: response.Status}
	_ = answer.Decode(&status)
	if response.StatusCode < http.StatusTooManyRequests {
		return welcome, kv.Refusef("%s", status.Message)
	}
	return welcome, errors.New(status.Message)
}

func verifyPinned(chain []*x509.Certificate, fingerprint string) error {
	_, err := pki.VerifyPinned(chain, fingerprint, protocol.ServerName)
	if errors.Is(err, pki.ErrNotPinned) {
		return kv.Refusef("it is not a manager of the site that made the token; check --join")
	}
	return err
}
