package release

import (
	"debug/buildinfo"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/muster/muster/api"
)

var (
	moduleVersion  = regexp.MustCompile(`^v([1-9]\d*\.\d+\.\d+)`)
	stampedVersion = regexp.MustCompile(`\.(?:Version|BuildVersion|version)=v?([1-9]\d*\.\d+\.\d+)`)
)

// builtVersion returns the version that the Go linker left in a program, or "". It does not run the program, which may be for another machine.
func builtVersion(path string) string {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return ""
	}
	return versionIn(info)
}

func versionIn(info *debug.BuildInfo) string {
	found := moduleVersion.FindStringSubmatch(info.Main.Version)
	for _, setting := range info.Settings {
		if found == nil && setting.Key == "-ldflags" {
			found = stampedVersion.FindStringSubmatch(setting.Value)
		}
	}
	// etcd's modules are released together, and its makers build it inside their tree, where it has no version itself.
	for _, module := range info.Deps {
		if found == nil && strings.HasPrefix(info.Main.Path, "go.etcd.io/") && module.Path == "go.etcd.io/etcd/api/v3" {
			found = moduleVersion.FindStringSubmatch(module.Version)
		}
	}
	if found == nil {
		return ""
	}
	return "v" + found[1]
}

// versionsOf returns the versions that the files of all architectures agree on.
func versionsOf(files []File) (versions api.ProgramVersions, err error) {
	byFile := versions.ByFile()
	for _, file := range files {
		switch version := byFile[file.Name]; {
		case version == nil || file.Version == "":
		case *version != "" && *version != file.Version:
			return versions, fmt.Errorf("%s is %s, and the other architecture's is %s; give both the same version", file.Path, file.Version, *version)
		default:
			*version = file.Version
		}
	}
	return versions, nil
}
