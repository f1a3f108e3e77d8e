package inventory

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"time"

	"github.com/muster/muster/api"
)

// advert is what one LLDP frame says.
type advert struct {
	neighbor api.Neighbor
	ttl      time.Duration
}

// parseLLDP reads the payload of a frame, as IEEE 802.1AB lays it out.
func parseLLDP(payload []byte) (found advert, ok bool) {
	const end, chassisID, portID, timeToLive, systemName = 0, 1, 2, 3, 5
	var chassis, system string
	for len(payload) >= 2 && payload[0]>>1 != end {
		kind, length := payload[0]>>1, int(binary.BigEndian.Uint16(payload)&0x1ff)
		if len(payload) < 2+length {
			return found, false
		}
		value := payload[2 : 2+length]
		payload = payload[2+length:]
		switch {
		case kind == systemName:
			system = clean(string(value))
		case length < 2:
		case kind == chassisID:
			chassis = idText(value[1:], value[0] == 4, value[0] == 5)
		case kind == portID:
			found.neighbor.Port = idText(value[1:], value[0] == 3, value[0] == 4)
		case kind == timeToLive:
			found.ttl = time.Duration(binary.BigEndian.Uint16(value)) * time.Second
		}
	}
	found.neighbor.System = cmp.Or(system, chassis)
	// A port that shuts down sends a time to live of zero, and no name.
	return found, chassis != "" && found.neighbor.Port != "" && found.ttl > 0
}

func idText(id []byte, isMAC, isAddress bool) string {
	// An address follows the number of its family.
	address, valid := netip.AddrFromSlice(id[1:])
	switch {
	case isMAC && len(id) == 6:
		return net.HardwareAddr(id).String()
	case isAddress && valid:
		return address.String()
	}
	return cmp.Or(clean(string(id)), clean(hex.EncodeToString(id)))
}

// cable is what is known of the far end of one card.
type cable struct {
	neighbor *api.Neighbor
	// held is until when no other sender takes the neighbour's place. Silence alone never removes it.
	held time.Time
}

// hear keeps to one sender where several are heard, as behind a switch that passes the frames on.
func (c *cable) hear(heard advert, now time.Time) {
	if c.neighbor == nil || *c.neighbor == heard.neighbor || now.After(c.held) {
		c.neighbor, c.held = &heard.neighbor, now.Add(min(max(2*heard.ttl, 5*time.Minute), time.Hour))
	}
}
