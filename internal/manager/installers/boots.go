package installers

import (
	"context"
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/netboot"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// dueByMAC returns the one host whose attempt boots from the network by a card, or nil.
func dueByMAC(view store.View, mac string) *record.Install {
	due := slices.DeleteFunc(record.InstallsWith(view, mac), func(i *record.Install) bool {
		return !i.IsUnderWay() || i.Order.Attempt.Method != api.BootNetwork || !slices.Contains(i.MACs, mac) || isHeld(view, i.Name)
	})
	if len(due) != 1 {
		return nil
	}
	return due[0]
}

func dueByToken(view store.View, token string) *record.Install {
	for _, install := range record.InstallsWith(view, token) {
		if install.IsUnderWay() && install.Order.Attempt.Token == token && !isHeld(view, install.Name) {
			return install
		}
	}
	return nil
}

// ByMAC implements netboot.Source. The offer stands while the installer runs, so that the true machine shows up beside one that has forged its MAC.
func (s *Server) ByMAC(mac string) *netboot.Boot {
	view := s.records.Snapshot()
	if install := dueByMAC(view, mac); install != nil && s.offers(install) {
		return s.boot(view, record.Hosts.Get(view, install.Name), install.Order.Image, protocol.InstallerConfig{MAC: mac, Token: install.Order.Attempt.Token})
	}
	if mayDiscover(view, mac) {
		return s.boot(view, &api.Host{Spec: api.HostSpec{Boot: api.HostBoot{MAC: mac}}}, "", protocol.InstallerConfig{MAC: mac})
	}
	return nil
}

// offers goes by the clock too, since a manager that has lost the store would serve an old attempt's token for good.
func (s *Server) offers(install *record.Install) bool {
	attempt := install.Order.Attempt
	if attempt.Stage == record.StageStarting {
		return time.Since(attempt.Since) < max(s.bootTimeout, 2*record.PowerOrderLifetime)
	}
	return (attempt.Stage == record.StageBooting || attempt.Stage == record.StageRunning) && isOpen(install)
}

// ByToken implements netboot.Source.
func (s *Server) ByToken(token string) *netboot.Boot {
	view := s.records.Snapshot()
	install := dueByToken(view, token)
	if install == nil || install.Order.Attempt.Method != api.BootMedia || !install.Order.Attempt.IsOffered() {
		return nil
	}
	return s.boot(view, record.Hosts.Get(view, install.Name), install.Order.Image, protocol.InstallerConfig{Token: token})
}

func (s *Server) boot(view store.View, host *api.Host, image string, config protocol.InstallerConfig) *netboot.Boot {
	files := record.InstallerFor(view, image, runtime.GOARCH)
	if host == nil || files == nil {
		return nil
	}
	config.Servers, config.Authority, config.Uplink = serversOf(view), pki.Fingerprint(s.site.Authority(view)), record.UplinkOf(host)
	encoded, _ := json.Marshal(config)
	return &netboot.Boot{
		Host: host.Name, Architecture: runtime.GOARCH, Files: files.Spec.Installer, ConfigFile: protocol.InstallerConfigFile, Config: encoded,
		Address: config.Uplink.Address, Gateway: config.Uplink.Gateway, Nameservers: config.Uplink.Nameservers,
	}
}

// Loaders implements netboot.Source.
func (s *Server) Loaders(architecture string) []api.InstallerFile {
	if image := record.InstallerFor(s.records.Snapshot(), "", architecture); image != nil {
		return image.Spec.Installer
	}
	return nil
}

// Open implements netboot.Source.
func (s *Server) Open(ctx context.Context, digest string) (io.ReadSeekCloser, error) {
	if err := s.files.Obtain(ctx, digest); err != nil {
		return nil, err
	}
	return s.files.Open(s.records.Snapshot(), digest)
}
