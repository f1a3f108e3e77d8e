// Package buildinfo says which build of Muster is running.
package buildinfo

import "runtime/debug"

// version is set by the Makefile through the linker.
var version string

// Version returns the release's tag, the module version under `go install`, or "devel".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
