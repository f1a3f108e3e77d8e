package client

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
)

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
