package bmc

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/common"

	"github.com/muster/muster/api"
)

// maxMembers bounds the cards or drives that are read, at a request each.
const maxMembers = 64

type member[T any] struct {
	path  string
	value T
}

// members reads a collection. One that is not there, or is closed for want of a licence, is empty.
func members[T any](s *redfishSession, collection common.Link) ([]member[T], error) {
	if collection == "" {
		return nil, nil
	}
	var list struct{ Members common.Links }
	if err := s.get(collection.String(), &list); err != nil {
		if slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusNotImplemented}, httpStatus(err)) {
			return nil, nil
		}
		return nil, err
	}
	found := make([]member[T], min(len(list.Members), maxMembers))
	for i := range found {
		found[i].path = list.Members[i].String()
		if err := s.get(found[i].path, &found[i].value); err != nil {
			return nil, err
		}
	}
	return found, nil
}

type drive struct {
	MediaTypes []string
	Image      string
	Inserted   bool
	Actions    struct {
		Insert struct{ Target string } `json:"#VirtualMedia.InsertMedia"`
		Eject  struct{ Target string } `json:"#VirtualMedia.EjectMedia"`
	}
}

// drives returns the virtual CD and DVD drives, which are under the system or else under its manager.
func (s *redfishSession) drives(system bootSystem) ([]member[drive], error) {
	drives, err := members[drive](s, system.VirtualMedia)
	for _, path := range system.Links.ManagedBy {
		if err != nil || len(drives) > 0 {
			break
		}
		var manager struct{ VirtualMedia common.Link }
		if err = s.get(path.String(), &manager); err == nil {
			drives, err = members[drive](s, manager.VirtualMedia)
		}
	}
	return slices.DeleteFunc(drives, func(d member[drive]) bool {
		return !slices.Contains(d.value.MediaTypes, "CD") && !slices.Contains(d.value.MediaTypes, "DVD")
	}), err
}

// eject empties every drive, since the firmware boots from whichever it finds first.
func (s *redfishSession) eject(ctx context.Context, drives []member[drive]) error {
	for _, d := range drives {
		var err error
		switch target := d.value.Actions.Eject.Target; {
		case !d.value.Inserted && d.value.Image == "":
			continue
		case target != "":
			err = discard(s.client.Post(target, struct{}{}))
		default:
			err = patch(s, d.path, struct{ Image *string }{})
		}
		// Some go on naming an image that is out, and refuse to eject it again.
		if err != nil && !d.value.Inserted && refusedRequest(err) {
			continue
		}
		if err == nil {
			err = s.awaitDrive(ctx, d.path, false)
		}
		if err != nil {
			return during("eject the virtual media", err)
		}
	}
	return nil
}

type insertion struct {
	Image                string
	Inserted             bool   `json:",omitempty"`
	WriteProtected       bool   `json:",omitempty"`
	TransferProtocolType string `json:",omitempty"`
}

func (s *redfishSession) insert(ctx context.Context, drives []member[drive], url string) (err error) {
	if len(drives) == 0 {
		return failure(api.ReasonBMCFailed, "has no virtual CD or DVD drive, or no licence for one; set spec.boot.method to network")
	}
	scheme, _, _ := strings.Cut(url, ":")
	protocol := strings.ToUpper(scheme)
	for _, d := range drives {
		// Supermicro's X11 and X12 refuse the two flags, and some BMCs demand the protocol.
		for _, form := range []insertion{{url, true, true, ""}, {url, false, false, ""}, {url, true, true, protocol}, {url, false, false, protocol}} {
			if target := d.value.Actions.Insert.Target; target != "" {
				err = discard(s.client.Post(target, form))
			} else {
				err = patch(s, d.path, form)
			}
			if err == nil {
				return s.awaitDrive(ctx, d.path, true)
			}
			if httpStatus(err) == http.StatusForbidden {
				return failure(api.ReasonBMCFailed, "forbids virtual media; give the user that right and the BMC its licence, or set spec.boot.method to network")
			}
			if !refusedRequest(err) {
				return during("insert the virtual media", err)
			}
		}
	}
	return failure(api.ReasonBMCFailed, "answered %d when asked to insert the virtual media; check that it can reach the manager's --boot-listen address, or set spec.boot.method to network", httpStatus(err))
}

// awaitDrive is for BMCs that answer before they have mounted or unmounted the image.
func (s *redfishSession) awaitDrive(ctx context.Context, path string, inserted bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	late := poll(ctx, func(context.Context) (bool, error) {
		var now drive
		err = s.get(path, &now)
		return err != nil || now.Inserted == inserted, nil
	})
	switch {
	case late == nil:
		return err
	case inserted:
		return failure(api.ReasonBMCFailed, "accepted the virtual media but did not mount it; check that it can reach the manager's --boot-listen address")
	}
	return failure(api.ReasonBMCFailed, "keeps the old virtual media in its drive; eject it at the BMC's console")
}

// during names the step at which the BMC refused.
func during(step string, err error) error {
	if err == nil || httpStatus(err) == 0 || classify(err).Reason != api.ReasonBMCFailed {
		return err
	}
	status := httpStatus(err)
	return failure(api.ReasonBMCFailed, "answered %d %s when asked to %s; look at its log", status, http.StatusText(status), step).busyIf(classify(err).Busy)
}
