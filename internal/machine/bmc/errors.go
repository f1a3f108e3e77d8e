package bmc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	"github.com/stmcginnis/gofish/common"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

const checkAddress = "check spec.bmc.address, and that the manager can reach it"

// Error is fit for a condition: it holds no password, and the same fault gives the same words each time.
type Error struct {
	// Reason is one of the reasons of api.HostBMCReady.
	Reason  string
	Message string
	// Busy is set if the BMC has refused for now, as some do for a while after they have switched the machine.
	Busy bool
	// Unlisted is set if the BMC will never list its cards or its media, as some do not without a licence.
	Unlisted bool
}

func (e *Error) Error() string { return e.Message }

// failure takes words that continue "the BMC at ADDRESS".
func failure(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) busyIf(busy bool) *Error {
	e.Busy = busy
	return e
}

var errBadCredentials = failure(api.ReasonBadCredentials, "refused the user name or password; correct the Secret that spec.bmc.credentials names")

func httpStatus(err error) int {
	if answer, ok := errors.AsType[*common.Error](err); ok {
		return answer.HTTPReturnedStatusCode
	}
	return 0
}

func refusedCredentials(err error) bool {
	return errors.Is(err, errBadCredentials) || httpStatus(err) == http.StatusUnauthorized
}

func (c *Client) explain(err error) *Error {
	explained := *classify(err)
	explained.Message = fmt.Sprintf("the BMC at %s %.600s", c.target.Address, text.Line(explained.Message))
	return &explained
}

// classify never repeats the body of an answer, in which a BMC may echo the password.
func classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return failure(api.ReasonBMCUnreachable, "has a name that does not resolve; %s", checkAddress)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return failure(api.ReasonBMCUnreachable, "cannot be reached (%v); %s", errno, checkAddress)
	}
	network, isNetwork := errors.AsType[net.Error](err)
	switch status := httpStatus(err); {
	case status == http.StatusUnauthorized:
		return errBadCredentials
	case status == http.StatusForbidden:
		return failure(api.ReasonBadCredentials, "does not let this user do that; give the user the role Operator")
	case status == http.StatusNotFound:
		return failure(api.ReasonBMCFailed, "has no such Redfish resource; correct the path in spec.bmc.address, or leave it out")
	case status != 0:
		return failure(api.ReasonBMCFailed, "answered %d %s; look at its log", status, http.StatusText(status)).
			busyIf(status == http.StatusConflict || status == http.StatusServiceUnavailable)
	case errors.Is(err, context.Canceled), isNetwork && network.Timeout():
		return failure(api.ReasonBMCUnreachable, "did not answer in time; %s", checkAddress)
	case errors.Is(err, http.ErrSchemeMismatch):
		return failure(api.ReasonBMCFailed, "speaks plain HTTP; start spec.bmc.address with redfish+http://")
	case isNetwork:
		return failure(api.ReasonBMCUnreachable, "broke off the connection or its TLS handshake; %s", checkAddress)
	}
	return failure(api.ReasonBMCFailed, "gave an answer that its protocol does not allow; check the scheme and port in spec.bmc.address")
}
