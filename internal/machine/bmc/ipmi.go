package bmc

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	ipmi "github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/muster/muster/api"
)

const ipmiPacketTimeout = 2 * time.Second

// cipherSuites are those that both sign and encrypt. Suite 3 is one that every IPMI 2.0 BMC must have.
var cipherSuites = []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}

// ipmiDriver tries the suites itself, because the library would send a wrong password once for each.
type ipmiDriver struct {
	target Target
	// working is the suite that the BMC last agreed to, or empty.
	working []types.CipherSuiteID
}

type ipmiSession struct{ client *ipmi.Client }

func (d *ipmiDriver) login(ctx context.Context) (_ session, err error) {
	suites := d.working
	if d.working = nil; suites == nil {
		suites = cipherSuites
	}
	for _, suite := range suites {
		client, tooLong := ipmi.NewClient(d.target.Address.Host, d.target.Address.Port, d.target.Username, d.target.Password)
		if tooLong != nil {
			return nil, failure(api.ReasonBadCredentials, "takes user names of at most 16 bytes; correct the Secret that spec.bmc.credentials names")
		}
		client.WithTimeout(ipmiPacketTimeout).WithRetry(2).WithCipherSuiteID(suite).WithMaxPrivilegeLevel(types.PrivilegeLevelOperator)
		s := ipmiSession{client}
		if err = client.Connect(ctx); err == nil {
			d.working = []types.CipherSuiteID{suite}
			return s, nil
		}
		s.abandon()
		if refusedLogin(err) {
			d.working = []types.CipherSuiteID{suite}
			return nil, errBadCredentials
		}
		if _, silent := errors.AsType[net.Error](err); silent {
			return nil, err
		}
		if silentIPMI(err) {
			return nil, context.DeadlineExceeded
		}
	}
	return nil, failure(api.ReasonBMCFailed, "opens no IPMI 2.0 session with cipher suite 17 or 3; enable one, or use Redfish")
}

// refusedLogin and silentIPMI go by wording, since the library flattens these errors into text.
func refusedLogin(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, strings.ToLower(ipmi.ErrRAKPAuthentication.Error())) ||
		strings.Contains(text, "unauthorized") || strings.Contains(text, "integrity check value")
}

func silentIPMI(err error) bool { return strings.Contains(err.Error(), "no matching IPMI response") }

func (s ipmiSession) state(ctx context.Context) (api.PowerState, error) {
	status, err := s.client.GetChassisStatus(ctx)
	switch {
	case err != nil:
		return "", commandError(err)
	case status.PowerIsOn:
		return api.PowerOn, nil
	}
	return api.PowerOff, nil
}

func (s ipmiSession) request(ctx context.Context, want api.PowerState) error {
	control := chassis.ChassisControlPowerDown
	if want == api.PowerOn {
		control = chassis.ChassisControlPowerUp
	}
	if _, err := s.client.ChassisControl(ctx, control); err != nil {
		return commandError(err)
	}
	return nil
}

func commandError(err error) error {
	if refusal, ok := errors.AsType[*types.ResponseError](err); ok {
		const nodeBusy, notInThisState = 0xc0, 0xd5
		code := uint8(refusal.CompletionCode())
		return failure(api.ReasonBMCFailed, "refused a chassis command with completion code %#02x; look at its log", code).busyIf(code == nodeBusy || code == notInThisState)
	}
	if silentIPMI(err) {
		return context.DeadlineExceeded
	}
	return err
}

func (s ipmiSession) logout() {
	ctx, cancel := context.WithTimeout(context.Background(), logoutTimeout)
	defer cancel()
	_ = s.client.Close(ctx)
}

// abandon frees the socket of a login that failed, without waiting for an answer.
func (s ipmiSession) abandon() {
	s.client.WithTimeout(time.Millisecond).WithRetry(0)
	s.logout()
}
