package buildinfo

import (
	"debug/buildinfo"
	"errors"
	"regexp"
	"strings"
)

// Build describes a binary of Muster's.
type Build struct {
	OS, Architecture string
	// Version is what its Version returns, or empty where the file does not tell.
	Version string
}

var linkedVersion = regexp.MustCompile(`/buildinfo\.version=([^\s'"]+)`)

// Read describes a binary without running it.
func Read(path string) (Build, error) {
	info, err := buildinfo.ReadFile(path)
	if err != nil || !strings.HasSuffix(info.Path, "/cmd/muster") {
		return Build{}, errors.New("it is not a build of Muster")
	}
	var build Build
	if info.Main.Version != "(devel)" {
		build.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			build.OS = setting.Value
		case "GOARCH":
			build.Architecture = setting.Value
		case "-ldflags":
			if found := linkedVersion.FindStringSubmatch(setting.Value); found != nil {
				build.Version = found[1]
			}
		}
	}
	return build, nil
}
