package protocol

import "slices"

// Hardware is what a copy of a disk does not take along to another machine.
type Hardware struct {
	FirmwareUUID string `json:"firmwareUUID,omitempty"`
	// MACs are the permanent addresses of the network cards.
	MACs []string `json:"macs,omitempty"`
}

// Differs says how other is evidently another machine than h, or returns "".
// Equal values prove nothing, since whole batches of boards ship with one UUID.
func (h Hardware) Differs(other Hardware) string {
	if h.FirmwareUUID != "" && other.FirmwareUUID != "" && h.FirmwareUUID != other.FirmwareUUID {
		return "its firmware UUID is another"
	}
	shared := slices.ContainsFunc(h.MACs, func(mac string) bool { return slices.Contains(other.MACs, mac) })
	if len(h.MACs) > 0 && len(other.MACs) > 0 && !shared {
		return "it has none of the enrolled machine's network cards"
	}
	return ""
}
