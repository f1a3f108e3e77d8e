package api

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// CanonicalMAC returns a card's address in lower case and with colons, or "" if the text is not one.
func CanonicalMAC(text string) string {
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 || mac[0]&1 != 0 || slices.Max(mac) == 0 {
		return ""
	}
	return mac.String()
}

// BondModes returns the modes of Linux's bonding driver. The first is the default.
func BondModes() []string {
	return []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "broadcast", "balance-tlb", "balance-alb"}
}

const (
	mostBondedCards = 16
	mostNameservers = 8
	mostSSHKeys     = 256
)

func validateMAC(path *field.Path, mac string) field.ErrorList {
	if CanonicalMAC(mac) == "" {
		return field.ErrorList{field.Invalid(path, mac, "must be a network card's address, such as 52:54:00:12:34:56")}
	}
	return nil
}

func validateImageName(path *field.Path, name string) field.ErrorList {
	if name == "" {
		return nil
	}
	return invalidFor(path, name, validation.IsDNS1123Subdomain(name))
}

func (s *HostSpec) validateProvisioning(spec *field.Path) field.ErrorList {
	errs := validateImageName(spec.Child("os", "image"), s.OS.Image)
	if size := s.OS.Disk.MinSize; size != nil && size.Sign() <= 0 {
		errs = append(errs, field.Invalid(spec.Child("os", "disk", "minSize"), size.String(), "must be a size, such as 200Gi"))
	}
	if s.Boot.MAC != "" {
		errs = append(errs, validateMAC(spec.Child("boot", "mac"), s.Boot.MAC)...)
	}
	errs = append(errs, validateChoice(spec.Child("boot", "method"), s.Boot.Method, BootNetwork, BootMedia)...)
	return append(errs, s.Network.validate(spec.Child("network"), s.Address)...)
}

func (u *HostUplink) validate(path *field.Path, hostAddress string) (errs field.ErrorList) {
	address, _ := netip.ParseAddr(hostAddress)
	subnet := netip.PrefixFrom(address, int(u.PrefixLength)).Masked()
	switch {
	case u.PrefixLength != 0 && hostAddress == "":
		errs = append(errs, field.Required(field.NewPath("spec", "address"), "spec.network.prefixLength makes it a static address; set it, or leave out both for DHCP"))
	case address.IsValid() && !subnet.IsValid():
		errs = append(errs, field.Invalid(path.Child("prefixLength"), u.PrefixLength, "must be the length of the subnet's prefix, such as 24"))
	case u.Gateway != "" && u.PrefixLength == 0:
		errs = append(errs, field.Required(path.Child("prefixLength"), "a gateway goes with a static address; set it, or leave out both for DHCP"))
	case u.Gateway != "" && address.IsValid():
		gateway, err := netip.ParseAddr(u.Gateway)
		onLink := subnet.Contains(gateway) || address.Is6() && gateway.Is6() && gateway.IsLinkLocalUnicast()
		if err != nil || gateway.Zone() != "" || gateway == address || !onLink {
			errs = append(errs, field.Invalid(path.Child("gateway"), u.Gateway, "must be a router's address in "+subnet.String()))
		}
	}
	if len(u.Nameservers) > mostNameservers {
		return append(errs, field.TooMany(path.Child("nameservers"), len(u.Nameservers), mostNameservers))
	}
	for i, text := range u.Nameservers {
		if server, err := netip.ParseAddr(text); err != nil || server.Zone() != "" {
			errs = append(errs, field.Invalid(path.Child("nameservers").Index(i), text, "must be an IP address"))
		}
	}
	if u.VLAN < 0 || u.VLAN > 4094 {
		errs = append(errs, field.Invalid(path.Child("vlan"), u.VLAN, "must be from 1 to 4094"))
	}
	if u.Bond != nil {
		errs = append(errs, u.Bond.validate(path.Child("bond"))...)
	}
	return errs
}

func (b *Bond) validate(path *field.Path) (errs field.ErrorList) {
	if b.Mode != "" && !slices.Contains(BondModes(), b.Mode) {
		errs = append(errs, field.NotSupported(path.Child("mode"), b.Mode, BondModes()))
	}
	if len(b.MACs) == 0 {
		return append(errs, field.Required(path.Child("macs"), "list the cards to bond"))
	}
	if len(b.MACs) > mostBondedCards {
		return append(errs, field.TooMany(path.Child("macs"), len(b.MACs), mostBondedCards))
	}
	for i, mac := range b.MACs {
		if faults := validateMAC(path.Child("macs").Index(i), mac); faults != nil {
			errs = append(errs, faults...)
		} else if slices.ContainsFunc(b.MACs[:i], func(other string) bool { return CanonicalMAC(other) == CanonicalMAC(mac) }) {
			errs = append(errs, field.Duplicate(path.Child("macs").Index(i), mac))
		}
	}
	return errs
}

func (p *Provisioning) validate(path *field.Path) field.ErrorList {
	errs := validateImageName(path.Child("image"), p.Image)
	if len(p.SSHKeys) > mostSSHKeys {
		return append(errs, field.TooMany(path.Child("sshKeys"), len(p.SSHKeys), mostSSHKeys))
	}
	for i, key := range p.SSHKeys {
		// The text may be a private key, pasted by mistake.
		if key = strings.TrimSpace(key); strings.ContainsFunc(key, unicode.IsControl) || !strings.Contains(key, " AAAA") {
			errs = append(errs, field.Invalid(path.Child("sshKeys").Index(i), field.OmitValueType{}, "must be one public key on one line, as in id_ed25519.pub"))
		}
	}
	return errs
}
