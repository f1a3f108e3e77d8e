package lab

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/lab/wire"
)

const (
	maxSimulatedBare = 2000
	// nextImage is a second Image, to rehearse patching with.
	nextImage         = "lab-next"
	simulatedImageKiB = 4096
)

// fleetBare is a simulated bare host.
type fleetBare struct {
	*baresim.Machine
	// plugged is the cable of its present boot.
	plugged atomic.Pointer[wire.Cable]
}

func (f *fleet) newBare(name string, host SimulatedHost) *fleetBare {
	var servers []string
	for _, manager := range f.managers() {
		servers = append(servers, netip.AddrPortFrom(f.address(manager).Addr(), bootPort).String())
	}
	b := &fleetBare{}
	b.Machine = host.Bare(baresim.Config{
		Disks:   []baresim.Disk{baresim.NewDisk(f.bare(name).SystemSerial()), baresim.NewDisk(name + "-second")},
		DataDir: string(f.disk(name)), Crowded: true, Poll: 3 * time.Second, Log: slog.With("host", name),
		BootServers: func() []string { return servers },
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			return f.dialer(b.plugged.Load())(ctx, network, address)
		},
	})
	return b
}

func (b *fleetBare) powerOn(m *fleetMachine) error {
	b.plugged.Store(m.cable)
	m.stop = func() { _ = b.PowerOff() }
	return b.PowerOn()
}

func (s *site) addSimulatedImages(ctx context.Context) error {
	for _, name := range []string{bareImage, nextImage} {
		if err := baresim.AddImage(ctx, s.manager, name, simulatedImageKiB); err != nil {
			return err
		}
	}
	config := &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}}
	config.Spec.Provisioning.Image = bareImage
	_, err := s.manager.SiteConfigs().Create(ctx, config, metav1.CreateOptions{})
	return err
}
