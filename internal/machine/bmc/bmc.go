// Package bmc reads and switches one machine's power and chooses what it boots from, over Redfish or IPMI.
// It holds no session between calls, as a BMC allows only a few.
package bmc

import (
	"context"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
)

const (
	// answerTimeout is how long a BMC may take over one request.
	answerTimeout = 20 * time.Second
	logoutTimeout = 5 * time.Second
	firstPoll     = 100 * time.Millisecond
	slowestPoll   = 2 * time.Second
)

// Target is a BMC and the way in. It holds a password: never log it.
type Target struct {
	Address            bmcaddr.Address
	Username, Password string
	// At most one of Fingerprint, CA (PEM) and Insecure is set. With none, the system's CAs are trusted.
	Fingerprint, CA string
	Insecure        bool
}

// driver speaks one protocol, and remembers between logins what the BMC turned out to accept.
type driver interface {
	login(ctx context.Context) (session, error)
}

type session interface {
	// state is empty while the machine is between On and Off.
	state(ctx context.Context) (api.PowerState, error)
	// request returns once the BMC has accepted. It follows a call of state.
	request(ctx context.Context, want api.PowerState) error
	abilities() (Abilities, error)
	// override has the next boot, and only that, start from the media, or from the network if there is none.
	override(ctx context.Context, mediaURL string) error
	endOverride(ctx context.Context) error
	logout()
}

// Client is not safe for concurrent use. Every error that it returns is an *Error.
type Client struct {
	target Target
	driver driver
}

// New dials nothing.
func New(target Target) *Client {
	if target.Address.Protocol == bmcaddr.IPMI {
		return &Client{target, &ipmiDriver{target: target}}
	}
	return &Client{target, &redfishDriver{target: target}}
}

// State reads the machine's power.
func (c *Client) State(ctx context.Context) (api.PowerState, error) {
	var state api.PowerState
	err := c.inSession(ctx, func(s session) (err error) {
		state, err = await(ctx, s, "")
		return err
	})
	return state, err
}

// Set switches the machine unless it is there already, and returns once the BMC reports the new state.
// It sends no command after ctx's deadline.
func (c *Client) Set(ctx context.Context, want api.PowerState) (switched bool, err error) {
	err = c.inSession(ctx, func(s session) (err error) {
		switched, err = set(ctx, s, want)
		return err
	})
	return switched, err
}

func set(ctx context.Context, s session, want api.PowerState) (switched bool, err error) {
	if state, err := s.state(ctx); err != nil || state == want {
		return false, err
	}
	// A process that was paused can run before ctx's timer does.
	if deadline, bounded := ctx.Deadline(); bounded && time.Now().After(deadline) {
		return false, context.DeadlineExceeded
	}
	if err := s.request(ctx, want); err != nil {
		// Some refuse to switch a machine that has got there meanwhile.
		if !refusedCredentials(err) && ctx.Err() == nil {
			if state, _ := s.state(ctx); state == want {
				return false, nil
			}
		}
		return false, err
	}
	_, err = await(ctx, s, want)
	return true, err
}

func (c *Client) inSession(ctx context.Context, use func(session) error) error {
	s, err := c.driver.login(ctx)
	if err == nil {
		defer s.logout()
		err = use(s)
	}
	if err != nil && !errors.Is(err, ErrAlreadyOn) {
		return c.explain(err)
	}
	return err
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	pause := wait.Backoff{Duration: firstPoll, Factor: 2, Cap: slowestPoll, Steps: math.MaxInt}
	return pause.DelayFunc().Until(ctx, true, true, done)
}

// await polls until the state is want, or with an empty want until it is settled.
func await(ctx context.Context, s session, want api.PowerState) (state api.PowerState, err error) {
	late := poll(ctx, func(ctx context.Context) (bool, error) {
		if state, err = s.state(ctx); err != nil {
			// A BMC that is switching its machine may be too busy to answer.
			return want == "" || refusedCredentials(err), nil
		}
		return state != "" && (want == "" || state == want), nil
	})
	switch {
	case late == nil:
		return state, err
	case want == "":
		return "", failure(api.ReasonBMCFailed, "reports neither On nor Off; look at its console")
	}
	return "", failure(api.ReasonBMCFailed, "accepted the command but did not report %s in time; look at its console", want)
}
