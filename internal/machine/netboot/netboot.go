// Package netboot boots the installer: over PXE, by UEFI HTTP boot, and from an ISO for virtual media. It answers only machines that are due to boot.
package netboot

import (
	"context"
	"io"
	"log/slog"
	"net/netip"

	"github.com/muster/muster/api"
)

// Source decides each boot. It is asked anew at every request.
type Source interface {
	// ByMAC takes a MAC in lower case, with colons. ByToken takes the name of an ISO. Both return nil for a machine that is not due to boot that way.
	ByMAC(mac string) *Boot
	ByToken(token string) *Boot
	// Loaders returns the installer's files of any Image for an architecture, or nil. A site's own DHCP server names one loader for all machines.
	Loaders(architecture string) []api.InstallerFile
	// Open returns one of a Boot's Files, or of Loaders.
	Open(ctx context.Context, digest string) (io.ReadSeekCloser, error)
}

// Boot is what one machine boots.
type Boot struct {
	// Host is the name for logs. It is empty for a machine that is being discovered.
	Host string
	// Architecture is that of Files.
	Architecture string
	Files        []api.InstallerFile
	// Config is put in the initramfs at ConfigFile.
	ConfigFile string
	Config     []byte
	// Address is the host's own, if it has a static one. DHCPLease offers it, with Gateway and Nameservers.
	Address     netip.Prefix
	Gateway     netip.Addr
	Nameservers []netip.Addr
}

// DHCPMode is how a server takes part in DHCP.
type DHCPMode string

// The modes.
const (
	// DHCPProxy names the boot file, and leaves addresses to the site's own server.
	DHCPProxy DHCPMode = "proxy"
	// DHCPLease also gives a host its own address.
	DHCPLease DHCPMode = "lease"
	// DHCPOff serves only files: for virtual media, or where the site's own server names them.
	DHCPOff DHCPMode = "off"
)

// Config is what a server runs with.
type Config struct {
	// Listen is where HTTP is served. TFTP and DHCP are on its address and their usual ports.
	Listen netip.AddrPort
	DHCP   DHCPMode
	Source Source
	// Program is the path of the static muster that becomes the installer's init.
	Program string
	// CacheDir keeps what is made from the files, such as ISOs. It may be deleted at any time while no server runs.
	CacheDir string
	Log      *slog.Logger
}

// MediaURL is where a server at an address has the ISO for a token.
func MediaURL(server netip.AddrPort, token string) string {
	return "http://" + server.String() + "/media/" + token + ".iso"
}
