//go:build linux

package linux

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/installer"
	"github.com/muster/muster/internal/installer/linux/uplink"
	"github.com/muster/muster/internal/machine/inventory"
	"github.com/muster/muster/internal/protocol"
)

// work runs the installer, and returns only why it cannot.
func work(stderr io.Writer) error {
	ctx := context.Background()
	var given handover
	if err := json.NewDecoder(os.Stdin).Decode(&given); err != nil {
		return fmt.Errorf("reading what init hands over: %w", err)
	}
	tail := &ring{text: []byte(given.Log)}
	log := slog.New(slog.NewTextHandler(io.MultiWriter(tail, stderr), nil))
	log.Info("Muster's installer is starting", "version", buildinfo.Version())

	var config protocol.InstallerConfig
	content, err := os.ReadFile(protocol.InstallerConfigFile)
	if err == nil {
		err = json.Unmarshal(content, &config)
	}
	if err != nil {
		return fmt.Errorf("%s: %w. If the machine has under 1 GiB of memory, the initramfs was cut short", protocol.InstallerConfigFile, err)
	}
	m := &machine{log: log}
	if m.drivers, err = loadDrivers(log); err != nil {
		return err
	}
	network := uplink.Network{Log: log, ResolvConf: "/etc/resolv.conf", CardUp: func(string) { m.neighbors.Describe(inventory.NICs("/")) }}
	if m.uplink, err = network.Connect(ctx, config); err != nil {
		return err
	}
	log.Info("the network is up", "cards", m.uplink.MACs)
	return installer.Run(ctx, installer.Config{InstallerConfig: config, Secret: given.Secret, Machine: m, Log: log, LogTail: tail.String})
}
