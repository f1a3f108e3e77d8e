package bmc

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/common"

	"github.com/muster/muster/api"
)

// bootOverride is the part of a system's Boot that Muster writes.
type bootOverride struct {
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

func (o bootOverride) active() bool {
	return o.Enabled != "" && o.Enabled != "Disabled" && o.Target != "None"
}

// bootSystem is read apart from system, so that a vendor's mistake in these fields cannot stop power control.
type bootSystem struct {
	Boot struct {
		bootOverride
		Allowed []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
	}
	Settings           struct{ SettingsObject common.Link } `json:"@Redfish.Settings"`
	Manufacturer       string
	EthernetInterfaces common.Link
	VirtualMedia       common.Link
	Links              struct{ ManagedBy common.Links }
}

// bootPaths are where the override may be kept. iDRAC10 takes it only at the second.
func (s *redfishSession) bootPaths(system bootSystem) []string {
	if settings := system.Settings.SettingsObject.String(); settings != "" {
		return []string{s.path, settings}
	}
	return []string{s.path}
}

func (s *redfishSession) abilities() (Abilities, error) {
	var system bootSystem
	if err := s.get(s.path, &system); err != nil {
		return Abilities{}, err
	}
	cards, err := members[struct{ PermanentMACAddress, MACAddress, LinkStatus string }](s, system.EthernetInterfaces)
	if httpStatus(err) >= http.StatusInternalServerError {
		// That may pass, and only the cards show whether the machine is another host's.
		return Abilities{}, err
	} else if err != nil {
		return Abilities{}, unlisted("network cards", err)
	}
	var linked, others []string
	for _, card := range cards {
		for _, text := range []string{card.value.PermanentMACAddress, card.value.MACAddress} {
			mac, _ := net.ParseMAC(text)
			if len(mac) != 6 || slices.Max(mac) == 0 {
				continue
			}
			switch {
			case slices.Contains(linked, mac.String()), slices.Contains(others, mac.String()):
			case card.value.LinkStatus == "LinkUp":
				linked = append(linked, mac.String())
			default:
				others = append(others, mac.String())
			}
			break
		}
	}
	drives, err := s.drives(system)
	// The ISO boots only by UEFI.
	return Abilities{MACs: append(linked, others...), Media: len(drives) > 0 && system.Boot.Mode != "Legacy"}, unlisted("virtual media", err)
}

func unlisted(what string, err error) error {
	if err == nil || !refusedRequest(err) && httpStatus(err) != http.StatusForbidden {
		return err
	}
	refusal := failure(api.ReasonBMCFailed, "answered %d when asked for its %s; set spec.boot.mac, and spec.boot.method to network", httpStatus(err), what)
	refusal.Unlisted = true
	return refusal
}

func (s *redfishSession) override(ctx context.Context, mediaURL string) error {
	var system bootSystem
	if err := s.get(s.path, &system); err != nil {
		return err
	}
	drives, err := s.drives(system)
	if err == nil {
		err = s.eject(ctx, drives)
	}
	// Old media cannot get in the way of a network boot, and some BMCs refuse all talk of media without a licence.
	if err != nil && (mediaURL != "" || httpStatus(err) == 0) {
		return err
	}
	want := bootOverride{Enabled: "Once", Target: "Pxe"}
	if mediaURL != "" {
		if err := s.insert(ctx, drives, mediaURL); err != nil {
			return err
		}
		want.Target = cdTarget(system)
	}
	for _, path := range s.bootPaths(system) {
		// Supermicro resets a mode that is left out, and some HPE refuse one that is sent.
		for _, want.Mode = range slices.Compact([]string{system.Boot.Mode, ""}) {
			if err = s.patchBoot(path, want); err == nil {
				err = s.confirm(s.bootPaths(system), want.Target, system.Boot.Mode)
			}
			if err == nil || !refusedRequest(err) {
				return err
			}
			if errors.Is(err, errOverrideDropped) {
				break
			}
		}
	}
	return during("set the boot override", err)
}

// cdTarget knows that Supermicro's X11 and X12 offer Cd too, and mean a drive in the chassis by it.
func cdTarget(system bootSystem) string {
	allowed := system.Boot.Allowed
	if slices.Contains(allowed, "UsbCd") && (!slices.Contains(allowed, "Cd") || strings.EqualFold(system.Manufacturer, "Supermicro")) {
		return "UsbCd"
	}
	return "Cd"
}

// confirm reads the override back.
func (s *redfishSession) confirm(paths []string, target, mode string) error {
	for _, path := range paths {
		var now bootSystem
		if err := s.get(path, &now); err != nil {
			return err
		}
		if !now.Boot.active() || now.Boot.Target != target {
			continue
		}
		if mode != "" && cmp.Or(now.Boot.Mode, mode) != mode {
			return failure(api.ReasonBMCFailed, "changed the boot mode from %s to %s along with the boot override; set it back, and update the BMC's firmware", mode, now.Boot.Mode)
		}
		return nil
	}
	return errOverrideDropped
}

func (s *redfishSession) endOverride(ctx context.Context) error {
	var system bootSystem
	if err := s.get(s.path, &system); err != nil {
		return err
	}
	drives, ejected := s.drives(system)
	if ejected == nil {
		ejected = s.eject(ctx, drives)
	}
	var cleared error
	for _, path := range s.bootPaths(system) {
		var now bootSystem
		if err := s.get(path, &now); err != nil {
			return err
		}
		if !now.Boot.active() && cleared == nil {
			continue
		}
		for _, mode := range slices.Compact([]string{system.Boot.Mode, ""}) {
			if cleared = s.patchBoot(path, bootOverride{Enabled: "Disabled", Mode: mode}); cleared == nil || !refusedRequest(cleared) {
				break
			}
		}
	}
	return cmp.Or(ejected, during("clear the boot override", cleared))
}

func (s *redfishSession) patchBoot(path string, override bootOverride) error {
	return patch(s, path, struct{ Boot bootOverride }{override})
}

// patch sends the resource's tag as it is, then made strong, then not at all: each is the only way with some BMC.
func patch[Body any](s *redfishSession, path string, body Body) error {
	var tagged struct {
		Tag string `json:"@odata.etag"`
	}
	header, err := s.read(path, &tagged)
	if err != nil {
		return err
	}
	tag := cmp.Or(header.Get("ETag"), tagged.Tag)
	for _, tag := range slices.Compact([]string{tag, strings.TrimPrefix(tag, "W/"), ""}) {
		headers := map[string]string{}
		if tag != "" {
			headers["If-Match"] = tag
		}
		if err = discard(s.client.PatchWithHeaders(path, body, headers)); httpStatus(err) != http.StatusPreconditionFailed {
			break
		}
	}
	return err
}

func discard(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	return response.Body.Close()
}
