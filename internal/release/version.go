package release

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// DefaultVersion is what `make tools` installs, and DefaultDir is where.
const (
	DefaultVersion = "v1.34.3"
	DefaultDir     = "/usr/local/lib/muster/releases/" + DefaultVersion
)

var versionPattern = regexp.MustCompile(`v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?`)

// ParseVersion accepts a Kubernetes version with or without its v.
func ParseVersion(text string) (string, error) {
	version := "v" + strings.TrimPrefix(text, "v")
	if versionPattern.FindString(version) != version {
		return "", fmt.Errorf("%q is not a Kubernetes version; write it in full, such as %s", text, DefaultVersion)
	}
	return version, nil
}

// Version returns the Kubernetes version of the files. It asks their kubelet, where this machine can run it,
// and checks the answer against claimed, which may be empty.
func Version(ctx context.Context, files []File, claimed string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, file := range files {
		if file.Name != "kubelet" || file.Architecture != runtime.GOARCH {
			continue
		}
		output, _ := exec.CommandContext(ctx, file.Path, "--version").Output()
		if found := string(versionPattern.Find(output)); found != "" {
			if claimed != "" && claimed != found {
				return "", fmt.Errorf("%s is %s, not %s; leave the version out, or give another directory", file.Path, found, claimed)
			}
			return found, nil
		}
	}
	if claimed == "" {
		return "", errors.New("this machine cannot run the kubelet to ask for its version; name the version, as in `muster release add " + DefaultVersion + " --from DIR`")
	}
	return claimed, nil
}
