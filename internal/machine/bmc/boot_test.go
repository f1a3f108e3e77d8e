package bmc

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcsim"
)

const secret = "s3cr3t"

// serveISOs returns a directory's URL. Each file in it holds its own path.
func serveISOs(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "missing") {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, r.URL.Path)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/" + secret
}

func expectRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if fault, ok := errors.AsType[*Error](err); !ok || !strings.Contains(fault.Message, words) || strings.Contains(fault.Message, secret) {
		t.Errorf("got %v, want %q and no secret", err, words)
	}
}

func TestBootOnceWithEachVendor(t *testing.T) {
	isos := serveISOs(t)
	for vendor, config := range map[string]bmcsim.Config{
		"by the book":                   {},
		"a BIOS":                        {Legacy: true},
		"sessions only":                 {SessionsOnly: true},
		"the tag as given":              {Quirks: bmcsim.Quirks{Tags: bmcsim.TagAsGiven}},
		"the tag made strong":           {Quirks: bmcsim.Quirks{Tags: bmcsim.TagStrong}},
		"no tag":                        {Quirks: bmcsim.Quirks{Tags: bmcsim.TagNone}},
		"iDRAC10":                       {Quirks: bmcsim.Quirks{SettingsOnly: true, Tags: bmcsim.TagAsGiven}},
		"HPE":                           {Quirks: bmcsim.Quirks{RefusesMode: true, ManagerMedia: true}},
		"Supermicro X11":                {Quirks: bmcsim.Quirks{ResetsMode: true, UsbCd: true, ManagerMedia: true}},
		"Lenovo":                        {Quirks: bmcsim.Quirks{PatchedMedia: true}},
		"the protocol":                  {Quirks: bmcsim.Quirks{NeedsProtocol: true}},
		"the protocol without the rest": {Quirks: bmcsim.Quirks{NeedsProtocol: true, UsbCd: true}},
	} {
		t.Run(vendor, func(t *testing.T) {
			t.Parallel()
			machine, ctx := &bmcsim.Switch{}, t.Context()
			config.Power, config.Firmware, config.MACs = machine, machine, []string{"0c:c4:7a:00:00:0a", "00:00:00:00:00:00", "0c:c4:7a:00:00:0b"}
			emulator := emulate(t, config)
			client := New(serve(t, emulator))
			if got, err := client.Abilities(ctx); err != nil || got.Media == config.Legacy || !slices.Equal(got.MACs, []string{config.MACs[0], config.MACs[2]}) {
				t.Errorf("%+v, %v", got, err)
			}
			// Each boot finds the media of the one before in the drive.
			for _, name := range []string{"/old.iso", "/new.iso", "", "/last.iso"} {
				url, device, content := isos+name, bmcsim.Media, "/"+secret+name
				if name == "" {
					url, device, content = "", bmcsim.Network, ""
				}
				_, err := client.Set(ctx, api.PowerOff)
				if err := errors.Join(err, client.BootOnce(ctx, url)); err != nil || !machine.IsOn() || machine.BootedBy() != device || string(machine.ISO()) != content {
					t.Fatalf("%q: booted by %q with %q in the drive: %v", name, machine.BootedBy(), machine.ISO(), err)
				}
			}
			if err := client.BootOnce(ctx, ""); !errors.Is(err, ErrAlreadyOn) || machine.ISO() == nil || machine.Override() != "" {
				t.Errorf("a machine that is on has the override %q and the media %q: %v", machine.Override(), machine.ISO(), err)
			}
			_ = machine.SetOverride(bmcsim.Network)
			if err := errors.Join(client.EndBoot(ctx), client.EndBoot(ctx)); err != nil || machine.ISO() != nil || machine.Override() != "" {
				t.Errorf("the override %q and the media %q are left: %v", machine.Override(), machine.ISO(), err)
			}
			if emulator.Legacy() != config.Legacy || emulator.Sessions() != 0 || machine.Boots() != 4 {
				t.Errorf("legacy %t, %d sessions, %d boots", emulator.Legacy(), emulator.Sessions(), machine.Boots())
			}
		})
	}
}

func TestAMachineThatWouldBootSomethingElseStaysOff(t *testing.T) {
	isos := serveISOs(t)
	for _, test := range []struct {
		quirks     bmcsim.Quirks
		url, words string
	}{
		{bmcsim.Quirks{DropsOverride: true}, "", "did not keep it"},
		{bmcsim.Quirks{DropsOverride: true, SettingsOnly: true}, isos + "/a.iso", "did not keep it"},
		{bmcsim.Quirks{RefusesMode: true, ResetsMode: true}, "", "changed the boot mode from UEFI to Legacy"},
		{bmcsim.Quirks{NoMedia: true}, isos + "/a.iso", "set spec.boot.method to network"},
		{bmcsim.Quirks{}, isos + "/missing.iso", "can reach the manager"},
		{bmcsim.Quirks{}, isos + "/a.iso?b", "answered 400"},
	} {
		machine := &bmcsim.Switch{}
		emulator := emulate(t, bmcsim.Config{Power: machine, Firmware: machine, Quirks: test.quirks})
		client := New(serve(t, emulator))
		if expectRefusal(t, client.BootOnce(t.Context(), test.url), test.words); machine.Boots() != 0 {
			t.Errorf("%+v: it has booted", test.quirks)
		}
		if got, err := client.Abilities(t.Context()); err != nil || got.Media == (test.quirks.NoMedia || emulator.Legacy()) {
			t.Errorf("%+v: %+v, %v", test.quirks, got, err)
		}
	}
}

func TestCardsWithALinkComeFirst(t *testing.T) {
	got, err := New(serve(t, &canned{documents: map[string]string{
		"/machines":   `{"Members": [{"@odata.id": "/machines/x"}]}`,
		"/machines/x": `{"EthernetInterfaces": {"@odata.id": "/cards"}, "VirtualMedia": {"@odata.id": "/unlicensed"}}`,
		"/cards":      `{"Members": [{"@odata.id": "/a"}, {"@odata.id": "/b"}, {"@odata.id": "/c"}]}`,
		"/a":          `{"MACAddress": "0C-C4-7A-00-00-0A", "PermanentMACAddress": null}`,
		"/b":          `{"MACAddress": "02:00:00:00:00:01", "PermanentMACAddress": "0C:C4:7A:00:00:0B", "LinkStatus": "LinkUp"}`,
		"/c":          `{"MACAddress": "N/A"}`,
	}})).Abilities(t.Context())
	if err != nil || got.Media || !slices.Equal(got.MACs, []string{"0c:c4:7a:00:00:0b", "0c:c4:7a:00:00:0a"}) {
		t.Errorf("%+v, %v", got, err)
	}
}
