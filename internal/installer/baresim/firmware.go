package baresim

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/protocol"
)

// Override implements bmcsim.Firmware.
func (m *Machine) Override() bmcsim.Device {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.override
}

// SetOverride implements bmcsim.Firmware.
func (m *Machine) SetOverride(device bmcsim.Device) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.override = device
	return nil
}

// Insert implements bmcsim.Firmware.
func (m *Machine) Insert(iso io.Reader) error {
	config, err := configIn(iso)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.media = config
	return err
}

// Eject implements bmcsim.Firmware.
func (m *Machine) Eject() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.media = nil
	return nil
}

// HasMedia reports whether an ISO is in the drive.
func (m *Machine) HasMedia() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.media != nil
}

// beginBoot uses up the override. It must be called under mu.
func (m *Machine) beginBoot() (device bmcsim.Device) {
	m.note(Event{Kind: FirmwareBoot})
	device, m.override = m.override, ""
	return device
}

func (m *Machine) systemDisk() (Disk, bool) {
	disks := m.Disks()
	if i := slices.IndexFunc(disks, func(d Disk) bool { return d.system != nil }); i >= 0 {
		return disks[i], true
	}
	return Disk{}, false
}

// findInstaller returns nil if the machine boots from its disk. After the override, the boot order is the disk and then the network, for ever.
func (m *Machine) findInstaller(ctx context.Context, device bmcsim.Device) *protocol.InstallerConfig {
	m.mu.Lock()
	media := m.media
	m.mu.Unlock()
	if device == bmcsim.Media && media != nil {
		return media
	}
	_, installed := m.systemDisk()
	for ; device == bmcsim.Network || !installed; device = "" {
		for _, server := range m.config.BootServers() {
			if config := m.askNetwork(ctx, server); config != nil {
				return config
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(m.config.Poll):
		}
	}
	return nil
}

// askNetwork reads only the end of the initramfs, which has the machine's own part.
func (m *Machine) askNetwork(ctx context.Context, server string) *protocol.InstallerConfig {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server+"/"+strings.ReplaceAll(m.MAC(), ":", "-")+"/initramfs", nil)
	if err != nil {
		return nil
	}
	request.Header.Set("Range", "bytes=-65536")
	response, err := (&http.Transport{DialContext: m.config.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	config, _ := configIn(response.Body)
	return config
}

// configIn finds the InstallerConfig in an ISO or an initramfs. Its cpio archive is not compressed, and has the content after the name and some zeros.
func configIn(content io.Reader) (found *protocol.InstallerConfig, err error) {
	name := []byte(strings.TrimPrefix(protocol.InstallerConfigFile, "/") + "\x00")
	const window = 16 << 10
	for buffered := bufio.NewReaderSize(content, 2*window); err == nil; _, _ = buffered.Discard(window) {
		var part []byte
		part, err = buffered.Peek(2 * window)
		if _, rest, has := bytes.Cut(part, name); has && found == nil {
			var config protocol.InstallerConfig
			if json.NewDecoder(bytes.NewReader(bytes.TrimLeft(rest, "\x00"))).Decode(&config) == nil {
				found = &config
			}
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return nil, err
	case found == nil:
		return nil, errors.New("it has no installer")
	}
	return found, nil
}
