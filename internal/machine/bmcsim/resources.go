package bmcsim

import (
	"cmp"
	"net/http"
)

type link struct {
	Path string `json:"@odata.id"`
}

type resource struct {
	Path string `json:"@odata.id"`
	Type string `json:"@odata.type"`
	ID   string `json:"Id,omitempty"`
	Name string
}

type collection struct {
	resource
	Count   int `json:"Members@odata.count"`
	Members []link
}

func newCollection(path, kind string, members []link) collection {
	kind += "Collection"
	return collection{resource{Path: path, Type: "#" + kind + "." + kind, Name: kind}, len(members), members}
}

func (b *BMC) getRoot(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, struct {
		resource
		RedfishVersion          string
		Systems, SessionService link
		Links                   map[string]link
	}{
		resource:       resource{rootPath + "/", "#ServiceRoot.v1_5_0.ServiceRoot", "RootService", "Muster lab BMC"},
		RedfishVersion: "1.6.0",
		Systems:        link{systemsPath},
		SessionService: link{sessionServicePath},
		Links:          map[string]link{"Sessions": {sessionsPath}},
	})
}

func (b *BMC) getSystems(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, newCollection(systemsPath, "ComputerSystem", []link{{SystemPath}}))
}

func (b *BMC) getSystem(w http.ResponseWriter, _ *http.Request) {
	type action struct {
		Target  string      `json:"target"`
		Allowed []resetType `json:"ResetType@Redfish.AllowableValues"`
	}
	system := struct {
		resource
		*bootable
		Description string `json:",omitempty"`
		SystemType  string
		PowerState  string
		Status      struct{ State, Health string }
		Actions     map[string]action
	}{
		resource:   resource{SystemPath, "#ComputerSystem.v1_5_0.ComputerSystem", "1", cmp.Or(b.config.Name, "System")},
		SystemType: "Virtual",
		PowerState: "Off",
		Actions:    map[string]action{"#ComputerSystem.Reset": {resetPath, resetTypes}},
	}
	system.Status.State, system.Status.Health = "StandbyOffline", "OK"
	if b.config.Firmware != nil {
		system.bootable = b.bootable()
		w.Header().Set("ETag", "W/"+systemTag)
	}
	if b.config.Power.IsOn() {
		system.PowerState, system.Status.State = "On", "Enabled"
	}
	b.mu.Lock()
	if b.fault != nil {
		system.Status.Health, system.Description = "Critical", "The last reset failed: "+b.fault.Error()
	}
	b.mu.Unlock()
	reply(w, http.StatusOK, system)
}
