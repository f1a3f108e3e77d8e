package netboot

import (
	"bytes"
	"log/slog"
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/muster/muster/api"
)

// oneMachine is a Source that knows one MAC.
type oneMachine struct {
	Source
	mac  string
	boot *Boot
}

func (o oneMachine) ByMAC(mac string) *Boot {
	if mac != o.mac {
		return nil
	}
	return o.boot
}

func FuzzOnlyAMachineThatIsDueGetsAnAnswer(f *testing.F) {
	mac, boot := net.HardwareAddr{2, 0, 0, 0, 0, 1}, &Boot{Architecture: "amd64", Address: netip.MustParsePrefix("10.0.0.7/24")}
	for _, name := range api.InstallerFileNames() {
		boot.Files = append(boot.Files, api.InstallerFile{Name: name})
	}
	for _, kind := range []dhcpv4.MessageType{dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeRequest, dhcpv4.MessageTypeInform} {
		request, err := dhcpv4.New(dhcpv4.WithHwAddr(mac), dhcpv4.WithMessageType(kind), dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00007")),
			dhcpv4.WithOption(dhcpv4.OptClientArch(iana.EFI_X86_64)), dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(boot.Address.Addr().AsSlice())))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(request.ToBytes(), true, kind == dhcpv4.MessageTypeInform)
	}
	f.Fuzz(func(t *testing.T, packet []byte, leases, toPXEPort bool) {
		request, err := dhcpv4.FromBytes(packet)
		if err != nil {
			return
		}
		s := &Server{
			config: Config{Listen: netip.MustParseAddrPort("10.0.0.1:80"), DHCP: DHCPProxy, Source: oneMachine{mac: mac.String(), boot: boot}},
			log:    newSparseLog(slog.New(slog.DiscardHandler)), program: &program{architecture: "amd64"},
		}
		if leases {
			s.config.DHCP = DHCPLease
		}
		reply, _ := s.answer(request, toPXEPort)
		if reply == nil {
			return
		}
		to := destination(request, reply)
		sent, err := dhcpv4.FromBytes(reply.ToBytes())
		if err != nil || !to.IsValid() || !bytes.Equal(sent.ClientHWAddr, mac) || sent.TransactionID != request.TransactionID {
			t.Fatalf("%s is answered at %s with %s: %v", request.Summary(), to, reply.Summary(), err)
		}
		if given := addressOf(sent.YourIPAddr); given.IsValid() && (!leases || toPXEPort || given != boot.Address.Addr()) {
			t.Errorf("%s is given %s", request.Summary(), given)
		}
	})
}
