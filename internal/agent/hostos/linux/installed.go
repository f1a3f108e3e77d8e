//go:build linux

package linux

import "github.com/muster/muster/internal/protocol"

// InstallOrder implements hostos.OS.
func (h *Host) InstallOrder() string { return readLine(protocol.InstalledFile) }
