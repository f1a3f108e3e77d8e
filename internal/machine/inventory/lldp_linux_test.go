package inventory

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

func tlv(kind byte, value string) string {
	return string([]byte{kind<<1 | byte(len(value)>>8), byte(len(value))}) + value
}

var mandatory = tlv(1, "\x04\x02\x00\x00\x00\x00\x09") + tlv(2, "\x05Ethernet1/7") + tlv(3, "\x00\x78")

func TestFrames(t *testing.T) {
	for frame, want := range map[string]string{
		mandatory + tlv(127, "vendor") + tlv(5, "leaf1") + tlv(0, "") + "\xff\xff": "leaf1 Ethernet1/7",
		mandatory:                                    "02:00:00:00:00:09 Ethernet1/7",
		mandatory + tlv(5, "a\x1b[2J\nb\xff"):        "a [2J b Ethernet1/7",
		mandatory + tlv(5, strings.Repeat("x", 500)): strings.Repeat("x", longestText) + " Ethernet1/7",
		tlv(1, "\x05\x01\xc0\x00\x02\x01") + tlv(2, "\x07\x01\x02") + tlv(3, "\x00\x78"): "192.0.2.1 0102",
		mandatory + tlv(3, "\x00\x00"): "",
		mandatory + "\x0a\x20cut":      "",
		tlv(1, "") + tlv(2, "\x05"):    "",
	} {
		got := ""
		if heard, ok := parseLLDP([]byte(frame)); ok {
			got = heard.neighbor.System + " " + heard.neighbor.Port
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", frame, got, want)
		}
	}
}

func TestANeighbourChangesOnlyForOneThatOutlastsIt(t *testing.T) {
	var c cable
	for _, step := range []struct {
		minute       time.Duration
		sender, want string
	}{{0, "a", "a"}, {1, "b", "a"}, {3, "b", "a"}, {4, "a", "a"}, {8, "b", "a"}, {10, "b", "b"}, {11, "a", "b"}} {
		c.hear(advert{api.Neighbor{System: step.sender}, 2 * time.Minute}, time.Time{}.Add(step.minute*time.Minute))
		if c.neighbor.System != step.want {
			t.Errorf("at minute %d the neighbour is %s", step.minute, c.neighbor.System)
		}
	}
}

func TestASwitchIsHeardOverACable(t *testing.T) {
	// The thread ends with the test, and its namespace with it.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("needs root:", err)
	}
	must := tree{t: t}.must
	must(netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "card"}, PeerName: "switch"}))
	must(netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "above"}}))
	links := map[string]netlink.Link{}
	for _, name := range []string{"card", "switch", "above"} {
		link, err := netlink.LinkByName(name)
		must(err)
		links[name] = link
	}
	var listener Listener
	defer listener.Close()
	nics := []api.NIC{{Name: "gone"}, {Name: "card"}}
	listener.Describe(nics)
	must(netlink.LinkSetMaster(links["card"], links["above"]))
	for _, link := range links {
		must(netlink.LinkSetUp(link))
	}

	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	must(err)
	defer unix.Close(socket)
	to := &unix.SockaddrLinklayer{Ifindex: links["switch"].Attrs().Index, Protocol: lldpProtocol(), Halen: 6, Addr: [8]byte{0x01, 0x80, 0xc2, 0, 0, 0x0e}}
	for deadline := time.Now().Add(time.Minute); nics[1].Neighbor == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("nothing was heard")
		}
		// A link that is not ready yet refuses the frame.
		_ = unix.Sendto(socket, []byte(mandatory+tlv(5, "leaf1")), 0, to)
		listener.Describe(nics)
	}
	later := []api.NIC{{Name: "card"}}
	if listener.Describe(later); later[0].Neighbor == nil || *later[0].Neighbor != (api.Neighbor{System: "leaf1", Port: "Ethernet1/7"}) {
		t.Errorf("after silence the neighbour is %+v", later[0].Neighbor)
	}
}
