package bmcsim

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	settingsPath = SystemPath + "/Settings"
	cardsPath    = SystemPath + "/EthernetInterfaces"
	systemTag    = `"8f31c2"`

	modeUEFI   = "UEFI"
	modeLegacy = "Legacy"
)

// Device is what a machine boots from. The empty one stands for its own boot order.
type Device string

// The devices that an override can name.
const (
	Network Device = "network"
	Media   Device = "media"
)

// Firmware is what a BMC has of a machine besides its power. Its methods may be called at any moment.
type Firmware interface {
	// Override is the device of the next boot. The machine clears it as it boots.
	Override() Device
	SetOverride(Device) error
	// Insert reads an ISO to its end, and puts it into the CD drive.
	Insert(iso io.Reader) error
	Eject() error
}

// Quirks are the ways in which vendors' BMCs differ over booting.
type Quirks struct {
	// Tags says which If-Match a change must have. By default any will do.
	Tags TagRule
	// SettingsOnly takes an override only at the system's @Redfish.Settings, as iDRAC10 does.
	SettingsOnly bool
	// ResetsMode falls back to legacy boot if an override names no mode, as Supermicro does.
	ResetsMode bool
	// RefusesMode refuses an override that names a mode, as some HPE do.
	RefusesMode bool
	// DropsOverride answers 200 and changes nothing.
	DropsOverride bool
	// UsbCd is Supermicro's X11 and X12: the virtual drive has that name, and takes neither Inserted nor WriteProtected.
	UsbCd bool
	// NeedsProtocol demands TransferProtocolType.
	NeedsProtocol bool
	// ManagerMedia has the drives under the manager, and not under the system.
	ManagerMedia bool
	// PatchedMedia has no actions on a drive, whose Image is written instead, as on Lenovo's XCC.
	PatchedMedia bool
	// NoMedia has no CD drive.
	NoMedia bool
}

// TagRule is what a BMC wants in If-Match. Each gives out a weak tag.
type TagRule string

// The rules.
const (
	TagAsGiven TagRule = "as given"
	TagStrong  TagRule = "made strong"
	TagNone    TagRule = "left out"
)

type boot struct {
	Enabled string   `json:"BootSourceOverrideEnabled"`
	Target  string   `json:"BootSourceOverrideTarget"`
	Mode    string   `json:"BootSourceOverrideMode"`
	Allowed []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
}

// bootable is what a system with Firmware has besides.
type bootable struct {
	Manufacturer       string
	Boot               boot
	EthernetInterfaces link
	VirtualMedia       link            `json:",omitzero"`
	Settings           map[string]link `json:"@Redfish.Settings,omitempty"`
	Links              map[string][]link
}

func (b *BMC) bootRoutes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{
		"PATCH " + SystemPath:        b.patchBoot,
		"GET " + cardsPath:           b.getCards,
		"GET " + cardsPath + "/{id}": b.getCard,
	}
	if b.config.Quirks.SettingsOnly {
		routes["GET "+settingsPath], routes["PATCH "+settingsPath] = b.getSystem, b.patchBoot
		routes["PATCH "+SystemPath] = func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusBadRequest, "PropertyNotWritable", "Boot is read only here.")
		}
	}
	return routes
}

// Legacy reports whether the boot mode is that of a BIOS.
func (b *BMC) Legacy() bool { return b.legacy.Load() }

func (b *BMC) cdTarget() string {
	if b.config.Quirks.UsbCd {
		return "UsbCd"
	}
	return "Cd"
}

func (b *BMC) bootable() *bootable {
	system := &bootable{
		Manufacturer:       "Muster",
		Boot:               boot{"Disabled", "None", modeUEFI, []string{"None", "Pxe", "Cd"}},
		EthernetInterfaces: link{cardsPath},
		Links:              map[string][]link{"ManagedBy": {{managerPath}}},
	}
	if device := b.config.Firmware.Override(); device != "" {
		system.Boot.Enabled, system.Boot.Target = "Once", map[Device]string{Network: "Pxe", Media: b.cdTarget()}[device]
	}
	if b.Legacy() {
		system.Boot.Mode = modeLegacy
	}
	quirks := b.config.Quirks
	if quirks.UsbCd {
		system.Manufacturer, system.Boot.Allowed = "Supermicro", append(system.Boot.Allowed, "UsbCd")
	}
	if !quirks.ManagerMedia {
		system.VirtualMedia = link{b.drivesPath()}
	}
	if quirks.SettingsOnly {
		system.Settings = map[string]link{"SettingsObject": {settingsPath}}
	}
	return system
}

func (b *BMC) patchBoot(w http.ResponseWriter, r *http.Request) {
	quirks := b.config.Quirks
	if tag, ruled := map[TagRule]string{TagAsGiven: "W/" + systemTag, TagStrong: systemTag, TagNone: ""}[quirks.Tags]; ruled && r.Header.Get("If-Match") != tag {
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "The ETag does not match.")
		return
	}
	var request struct{ Boot boot }
	if !decode(w, r, &request) {
		return
	}
	want, now := request.Boot, b.bootable().Boot
	enabled := cmp.Or(want.Enabled, now.Enabled)
	// Where the virtual drive is UsbCd, Cd is one that the machine lacks.
	device, known := map[string]Device{"None": "", "Cd": "", "Pxe": Network, b.cdTarget(): Media}[cmp.Or(want.Target, now.Target)]
	if !known || enabled != "Once" && enabled != "Disabled" || want.Mode != "" && (quirks.RefusesMode || want.Mode != modeUEFI && want.Mode != modeLegacy) {
		refuse(w, http.StatusBadRequest, "PropertyValueNotInList", "Boot has a value that is not allowed.")
		return
	}
	if enabled == "Disabled" {
		device = ""
	}
	if quirks.DropsOverride {
		w.WriteHeader(http.StatusOK)
		return
	}
	if want.Mode != "" || quirks.ResetsMode {
		b.legacy.Store(want.Mode != modeUEFI)
	}
	conclude(w, b.config.Firmware.SetOverride(device))
}

func (b *BMC) getCards(w http.ResponseWriter, _ *http.Request) {
	cards := []link{}
	for _, mac := range b.config.MACs {
		cards = append(cards, link{cardsPath + "/" + mac})
	}
	reply(w, http.StatusOK, newCollection(cardsPath, "EthernetInterface", cards))
}

func (b *BMC) getCard(w http.ResponseWriter, r *http.Request) {
	mac := r.PathValue("id")
	if !slices.Contains(b.config.MACs, mac) {
		refuse(w, http.StatusNotFound, "ResourceMissingAtURI", "There is no such card.")
		return
	}
	reply(w, http.StatusOK, struct {
		resource
		MACAddress string
	}{resource{r.URL.Path, "#EthernetInterface.v1_4_0.EthernetInterface", mac, "Network card"}, strings.ToUpper(mac)})
}
