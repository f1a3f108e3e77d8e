package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"

	"github.com/muster/muster/api"
)

// resetTypes are the ways to reach each state, the best first.
var resetTypes = map[api.PowerState][]redfish.ResetType{
	api.PowerOn:  {redfish.OnResetType, redfish.ForceOnResetType, redfish.PushPowerButtonResetType},
	api.PowerOff: {redfish.ForceOffResetType, redfish.GracefulShutdownResetType, redfish.PushPowerButtonResetType},
}

// redfishDriver prefers basic authentication, which cannot leave a session behind.
type redfishDriver struct {
	target       Target
	needsSession bool
}

type redfishSession struct {
	client    *gofish.APIClient
	transport *transport
	// unwatch stops watching the context of the caller, which a session must outlive to be closed.
	unwatch func() bool
	cancel  context.CancelFunc
	path    string
	system  system
	// unread is true while system is what login read.
	unread bool
}

// system has only the fields that matter here. gofish's own type fails on any field that a vendor got wrong.
type system struct {
	PowerState redfish.PowerState
	Actions    struct {
		Reset struct {
			Target  string              `json:"target"`
			Allowed []redfish.ResetType `json:"ResetType@Redfish.AllowableValues"`
			Info    string              `json:"@Redfish.ActionInfo"`
		} `json:"#ComputerSystem.Reset"`
	}
}

func (d *redfishDriver) login(ctx context.Context) (session, error) {
	s := &redfishSession{transport: newTransport(d.target, !d.needsSession), path: d.target.Address.System}
	err := s.open(ctx)
	if err == nil {
		return s, nil
	}
	s.logout()
	if refusedCredentials(err) && !d.needsSession && !s.transport.offeredBasic {
		d.needsSession = true
		return d.login(ctx)
	}
	return nil, err
}

func (s *redfishSession) open(ctx context.Context) (err error) {
	var loginCtx context.Context
	loginCtx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.unwatch = context.AfterFunc(ctx, s.endSoon)
	target := s.transport.target
	config := gofish.ClientConfig{Endpoint: target.Address.Endpoint(), HTTPClient: &http.Client{Transport: s.transport, Timeout: answerTimeout}}
	if !s.transport.basic {
		config.Username, config.Password = target.Username, target.Password
	}
	if s.client, err = gofish.ConnectContext(loginCtx, config); err != nil {
		return err
	}
	if s.path == "" {
		if s.path, err = s.onlySystem(); err != nil {
			return err
		}
	}
	s.unread = true
	return s.get(s.path, &s.system)
}

func (s *redfishSession) onlySystem() (string, error) {
	var root struct{ Systems common.Link }
	if err := s.get(common.DefaultServiceRoot, &root); err != nil {
		return "", err
	}
	var systems struct{ Members common.Links }
	if err := s.get(cmp.Or(root.Systems.String(), common.DefaultServiceRoot+"Systems"), &systems); err != nil {
		return "", err
	}
	paths := systems.Members.ToStrings()
	if len(paths) != 1 {
		return "", failure(api.ReasonBMCFailed, "has %d systems; end spec.bmc.address with the path of this host's: %s", len(paths), strings.Join(paths, " "))
	}
	return paths[0], nil
}

func (s *redfishSession) get(path string, into any) error {
	_, err := s.read(path, into)
	return err
}

func (s *redfishSession) read(path string, into any) (http.Header, error) {
	response, err := s.client.Get(path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return response.Header, json.Unmarshal(body, into)
}

func (s *redfishSession) state(context.Context) (api.PowerState, error) {
	if !s.unread {
		if err := s.get(s.path, &s.system); err != nil {
			return "", err
		}
	}
	s.unread = false
	switch s.system.PowerState {
	case redfish.OnPowerState, "Paused":
		return api.PowerOn, nil
	case redfish.OffPowerState:
		return api.PowerOff, nil
	case "":
		return "", failure(api.ReasonBMCFailed, "reports no power state there; end spec.bmc.address with the path of a system, or leave the path out")
	default:
		return "", nil
	}
}

func (s *redfishSession) request(ctx context.Context, want api.PowerState) error {
	reset := s.system.Actions.Reset
	if len(reset.Allowed) == 0 && reset.Info != "" {
		var info struct {
			Parameters []struct{ AllowableValues []redfish.ResetType }
		}
		if err := s.get(reset.Info, &info); err != nil {
			return err
		}
		for _, parameter := range info.Parameters {
			reset.Allowed = append(reset.Allowed, parameter.AllowableValues...)
		}
	}
	best := slices.IndexFunc(resetTypes[want], func(t redfish.ResetType) bool { return len(reset.Allowed) == 0 || slices.Contains(reset.Allowed, t) })
	if best < 0 || reset.Target == "" {
		return failure(api.ReasonBMCFailed, "offers no reset that switches the system %s; try its IPMI address", want)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return discard(s.client.Post(reset.Target, struct{ ResetType redfish.ResetType }{resetTypes[want][best]}))
}

// endSoon leaves a login that holds a session the time to close it.
func (s *redfishSession) endSoon() {
	if s.transport.basic {
		s.cancel()
	} else {
		time.AfterFunc(logoutTimeout, s.cancel)
	}
}

func (s *redfishSession) logout() {
	s.unwatch()
	s.client.Logout()
	s.cancel()
	s.transport.inner.CloseIdleConnections()
}
