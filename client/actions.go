package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
)

// CreateToken makes a token: by default, one that agents join with.
func (c *Client) CreateToken(ctx context.Context, request api.TokenRequest) (api.Token, error) {
	return post[api.Token](ctx, c.action(http.MethodPost, "tokens"), request)
}

// Tokens lists the tokens that work or are suspended, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return decode[[]api.Token](ctx, c.action(http.MethodGet, "tokens"))
}

// RevokeToken ends the token with this ID at once, and every request that is open under it.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.action(http.MethodDelete, "tokens", id).Do(ctx).Error()
}

// ConfirmTokens lets suspended tokens and logins work again, and returns their IDs.
func (c *Client) ConfirmTokens(ctx context.Context, request api.Confirmation) ([]string, error) {
	return post[[]string](ctx, c.action(http.MethodPost, "tokens", "confirm"), request)
}

// Offboard ends a namespace's Tenant, and has the managers destroy all that the namespace holds. It does not wait.
func (c *Client) Offboard(ctx context.Context, namespace string, request api.OffboardRequest) (api.Offboarding, error) {
	return post[api.Offboarding](ctx, c.action(http.MethodPost, "namespaces", namespace, "offboarding"), request)
}

// Offboarding says what a namespace holds, and what its offboarding waits for.
func (c *Client) Offboarding(ctx context.Context, namespace string) (api.Offboarding, error) {
	return decode[api.Offboarding](ctx, c.action(http.MethodGet, "namespaces", namespace, "offboarding"))
}

// ClusterCredential has a tenant cluster's CA sign the caller's key as an administrator.
func (c *Client) ClusterCredential(ctx context.Context, namespace, name string, request api.CredentialRequest) (api.Credential, error) {
	return post[api.Credential](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "credential"), request)
}

// Check verifies, over the whole store, that no host or address has two owners.
func (c *Client) Check(ctx context.Context) (api.CheckResult, error) {
	return decode[api.CheckResult](ctx, c.action(http.MethodGet, "check"))
}

// CheckHost has a host's agent run its checks now.
func (c *Client) CheckHost(ctx context.Context, name string) ([]api.HostCheck, error) {
	return decode[[]api.HostCheck](ctx, c.action(http.MethodGet, "hosts", name, "checks"))
}

// HostLogs returns the last lines of the log of a program that a host's agent supervises.
func (c *Client) HostLogs(ctx context.Context, name, program string, lines int) (string, error) {
	return decode[string](ctx, c.action(http.MethodGet, "hosts", name, "logs", program).Param("lines", strconv.Itoa(lines)))
}

// ForgetHost writes off a host that will not return: it deletes the Host and frees what the host may still be using.
func (c *Client) ForgetHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "forget").Do(ctx).Error()
}

// HasFile reports whether the manager holds the release file with this digest.
func (c *Client) HasFile(ctx context.Context, digest string) (bool, error) {
	err := c.action(http.MethodHead, "files", digest).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// PutFile uploads a release file. The manager keeps it only if the content matches the digest.
func (c *Client) PutFile(ctx context.Context, digest string, content io.Reader) error {
	return c.action(http.MethodPut, "files", digest).Body(content).Do(ctx).Error()
}

func (c *Client) action(method string, segments ...string) *rest.Request {
	for _, segment := range segments {
		if segment == "" || len(rest.IsValidPathSegmentName(segment)) > 0 {
			// AbsPath would let such a name lead to another route. Name refuses it, and the request is then never sent.
			return c.rest.Verb(method).Name(segment)
		}
	}
	return c.rest.Verb(method).AbsPath(append([]string{api.ActionPrefix}, segments...)...)
}

func post[Out, In any](ctx context.Context, request *rest.Request, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return decode[Out](ctx, request.SetHeader("Content-Type", "application/json").Body(body))
}

func decode[Out any](ctx context.Context, request *rest.Request) (out Out, err error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return out, err
	}
	body, _ := result.Raw()
	if err := json.Unmarshal(body, &out); err != nil {
		return out, fmt.Errorf("reading the manager's answer: %w", err)
	}
	return out, nil
}
