//go:build !linux

package linux

import "io"

// RunIfInit returns: only Linux has an installer.
func RunIfInit(io.Writer) {}
