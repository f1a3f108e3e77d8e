package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// DefaultVersion is what `make tools` installs, and DefaultDir is where.
const (
	DefaultVersion = "v1.34.3"
	DefaultDir     = "/usr/local/lib/muster/releases/" + DefaultVersion
)

var versionPattern = regexp.MustCompile(`v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?`)

// ParseVersion accepts a Kubernetes version with or without its v, and perhaps with a revision.
func ParseVersion(text string) (string, error) {
	version := "v" + strings.TrimPrefix(text, "v")
	if kubernetes := api.KubernetesOf(version); versionPattern.FindString(kubernetes) != kubernetes {
		return "", fmt.Errorf("%q is not a Kubernetes version; write it in full, such as %s", text, DefaultVersion)
	}
	return version, nil
}

// Version returns the Kubernetes version of the files. It asks their kubelet, where this machine can run it,
// and checks the answer against claimed, which may be empty or name a revision.
func Version(ctx context.Context, files []File, claimed string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, file := range files {
		if file.Name != "kubelet" || file.Architecture != runtime.GOARCH {
			continue
		}
		output, _ := exec.CommandContext(ctx, file.Path, "--version").Output()
		if found := string(versionPattern.Find(output)); found != "" {
			if claimed != "" && api.KubernetesOf(claimed) != found {
				return "", fmt.Errorf("%s is %s, not %s; leave the version out, or give another directory", file.Path, found, claimed)
			}
			return cmp.Or(claimed, found), nil
		}
	}
	if claimed == "" {
		return "", errors.New("this machine cannot run the kubelet to ask for its version; name the version, as in `muster release add " + DefaultVersion + " --from DIR`")
	}
	return claimed, nil
}
