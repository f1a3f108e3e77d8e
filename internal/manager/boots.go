package manager

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/machine/netboot"
)

// DefaultBootTimeout allows for a large server, whose firmware may take ten minutes.
const DefaultBootTimeout = 20 * time.Minute

// BootOptions say how a manager takes part in installing hosts.
type BootOptions struct {
	// Listen is the zero value for a manager that answers no network boots.
	Listen netip.AddrPort
	DHCP   netboot.DHCPMode
	// Program is the muster that becomes the installer.
	Program string
	// Timeout is how long a machine may take to boot; by default DefaultBootTimeout.
	Timeout time.Duration
}

func (o BootOptions) address() string {
	if !o.Listen.IsValid() {
		return ""
	}
	return o.Listen.String()
}

// listenForBoots returns nil if the manager was not asked to.
func (p *parts) listenForBoots() (*netboot.Server, error) {
	if !p.Boot.Listen.IsValid() {
		return nil, nil
	}
	server, err := netboot.Listen(netboot.Config{
		Listen: p.Boot.Listen, DHCP: p.Boot.DHCP, Source: p.installers, Program: p.Boot.Program, CacheDir: filepath.Join(p.Dir.path, "boot"), Log: p.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("--boot-listen %s: %w", p.Boot.Listen, err)
	}
	return server, nil
}
