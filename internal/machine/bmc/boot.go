package bmc

import (
	"context"
	"errors"

	"github.com/muster/muster/api"
)

// ErrAlreadyOn is the answer of BootOnce for a machine that is not off. Nothing was done: a BMC cannot
// say what such a machine has booted from.
var ErrAlreadyOn = failure(api.ReasonBMCFailed, "the machine is on already; switch it off before choosing what it boots from")

var errOverrideDropped = failure(api.ReasonBMCFailed, "accepted the boot override but did not keep it; restart the BMC or update its firmware")

// Abilities says how a machine can be booted.
type Abilities struct {
	// MACs are those of the system's network cards, in lower case, with the cards that have a link first.
	MACs []string
	// Media is whether the BMC has a virtual CD or DVD drive.
	Media bool
}

// Abilities asks the BMC. IPMI tells of no cards and has no media.
func (c *Client) Abilities(ctx context.Context) (abilities Abilities, err error) {
	err = c.inSession(ctx, func(s session) (err error) {
		abilities, err = s.abilities()
		return err
	})
	return abilities, err
}

// BootOnce switches on a machine that is off, to boot one time from the ISO at mediaURL, or from the network
// if that is empty. It leaves the boot mode as it is. No error quotes mediaURL, which may hold a secret.
func (c *Client) BootOnce(ctx context.Context, mediaURL string) error {
	return c.inSession(ctx, func(s session) error {
		switch state, err := await(ctx, s, ""); {
		case err != nil:
			return err
		case state != api.PowerOff:
			return ErrAlreadyOn
		}
		if err := s.override(ctx, mediaURL); err != nil {
			return err
		}
		// Whoever switched it on meanwhile may have done so before the override was set.
		switched, err := set(ctx, s, api.PowerOn)
		if err == nil && !switched {
			return ErrAlreadyOn
		}
		return err
	})
}

// EndBoot ejects the media and clears any boot override. The machine may be on.
func (c *Client) EndBoot(ctx context.Context) error {
	return c.inSession(ctx, func(s session) error { return s.endOverride(ctx) })
}

// refusedRequest tells a BMC that dislikes the form of a request from one that is away, busy or closed to this user.
func refusedRequest(err error) bool {
	fault := classify(err)
	return httpStatus(err) != 0 && fault.Reason == api.ReasonBMCFailed && !fault.Busy || errors.Is(err, errOverrideDropped)
}
