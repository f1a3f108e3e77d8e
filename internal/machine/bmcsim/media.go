package bmcsim

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
)

const (
	managerPath = rootPath + "/Managers/1"
	insertPath  = "/Actions/VirtualMedia.InsertMedia"
	ejectPath   = "/Actions/VirtualMedia.EjectMedia"
	maxISO      = 8 << 30
)

type drive struct {
	resource
	MediaTypes []string
	Image      *string
	Inserted   bool
	Actions    map[string]map[string]string `json:",omitempty"`
}

func (b *BMC) drivesPath() string {
	if b.config.Quirks.ManagerMedia {
		return managerPath + "/VirtualMedia"
	}
	return SystemPath + "/VirtualMedia"
}

// mediaRoutes has a floppy drive come first, as many BMCs do.
func (b *BMC) mediaRoutes() map[string]http.HandlerFunc {
	floppy, cd := b.drivesPath()+"/1", b.drivesPath()+"/2"
	drives := []link{{floppy}, {cd}}
	if b.config.Quirks.NoMedia {
		drives = drives[:1]
	}
	routes := map[string]http.HandlerFunc{
		"GET " + managerPath: b.getManager,
		"GET " + b.drivesPath(): func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, newCollection(b.drivesPath(), "VirtualMedia", drives))
		},
		"GET " + floppy: func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, newDrive(floppy, "Floppy", "USBStick"))
		},
		"GET " + cd: b.getCD,
	}
	if b.config.Quirks.PatchedMedia {
		routes["PATCH "+cd] = b.changeMedia
	} else {
		routes["POST "+cd+insertPath], routes["POST "+cd+ejectPath] = b.changeMedia, b.changeMedia
	}
	return routes
}

func newDrive(at string, types ...string) drive {
	return drive{resource: resource{at, "#VirtualMedia.v1_3_0.VirtualMedia", path.Base(at), "Virtual " + types[0]}, MediaTypes: types}
}

func (b *BMC) getManager(w http.ResponseWriter, _ *http.Request) {
	manager := struct {
		resource
		VirtualMedia link `json:",omitzero"`
	}{resource: resource{managerPath, "#Manager.v1_5_0.Manager", "1", "BMC"}}
	if b.config.Quirks.ManagerMedia {
		manager.VirtualMedia = link{b.drivesPath()}
	}
	reply(w, http.StatusOK, manager)
}

func (b *BMC) getCD(w http.ResponseWriter, r *http.Request) {
	cd := newDrive(r.URL.Path, "CD", "DVD")
	cd.Image = b.image.Load()
	cd.Inserted = cd.Image != nil
	if !b.config.Quirks.PatchedMedia {
		cd.Actions = map[string]map[string]string{
			"#VirtualMedia.InsertMedia": {"target": cd.Path + insertPath},
			"#VirtualMedia.EjectMedia":  {"target": cd.Path + ejectPath},
		}
	}
	reply(w, http.StatusOK, cd)
}

// changeMedia inserts the request's image, or ejects if it has none.
func (b *BMC) changeMedia(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Image, TransferProtocolType string
		Inserted, WriteProtected    *bool
	}
	if !decode(w, r, &request) {
		return
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	quirks, occupied := b.config.Quirks, b.image.Load() != nil
	address, err := url.Parse(request.Image)
	switch {
	case request.Image == "" && !occupied:
		refuse(w, http.StatusBadRequest, "ActionNotSupported", "The drive is empty.")
	case request.Image == "":
		b.image.Store(nil)
		conclude(w, b.config.Firmware.Eject())
	case occupied:
		refuse(w, http.StatusInternalServerError, "ResourceInUse", "The drive holds an image already.")
	case quirks.UsbCd && (request.Inserted != nil || request.WriteProtected != nil):
		refuse(w, http.StatusBadRequest, "PropertyUnknown", "Inserted and WriteProtected are unknown.")
	case quirks.NeedsProtocol && request.TransferProtocolType == "":
		refuse(w, http.StatusBadRequest, "ActionParameterMissing", "TransferProtocolType is missing.")
	case err != nil || path.Ext(address.Path) != ".iso" || address.RawQuery != "":
		refuse(w, http.StatusBadRequest, "PropertyValueFormatError", request.Image+" does not end in .iso.")
	default:
		if err = b.fetch(r.Context(), request.Image); err == nil {
			b.image.Store(&request.Image)
		}
		conclude(w, err)
	}
}

func (b *BMC) fetch(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// A BMC knows no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(address + " answers " + response.Status)
	}
	return b.config.Firmware.Insert(http.MaxBytesReader(nil, response.Body, maxISO))
}
