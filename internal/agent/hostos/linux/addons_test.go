//go:build linux

package linux

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
)

func TestOnlyWhatATenantAddedToSharedPathsIsErased(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	create := func(paths ...string) {
		for _, path := range paths {
			if err := durable.Write(path, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	shared := sharedPaths{patterns: []string{root + "/cdi/*", root + "/conf.d/*", root + "/led/*"}, dirs: []string{root + "/cdi", root + "/conf.d", root + "/led"}}
	create("cdi/own", "home/data")
	if err := errors.Join(shared.eraseNew("note"), shared.note("note")); err != nil {
		t.Fatal(err)
	}
	create("cdi/added", "conf.d/deep/added")
	if err := errors.Join(os.Symlink(root+"/home", "cdi/link"), os.Symlink(root+"/home", "led"), shared.note("note"), shared.eraseNew("note")); err != nil {
		t.Fatal(err)
	}
	top, _ := filepath.Glob("*")
	below, _ := filepath.Glob("*/*")
	if left := strings.Join(append(top, below...), " "); left != "cdi home note cdi/own home/data" {
		t.Errorf("left are %s", left)
	}
}

func TestTheSocketIsSharedOnlyWhereNothingListens(t *testing.T) {
	t.Chdir(t.TempDir())
	listen := func(path string) net.Listener {
		_ = os.Remove(path)
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			t.Fatal(err)
		}
		listener.SetUnlinkOnClose(false)
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	wantShared := func(when string, want bool) {
		if err := shareSocket("own", "shared"); err != nil {
			t.Fatal(err)
		}
		own, _ := os.Stat("own")
		shared, _ := os.Stat("shared")
		if os.SameFile(own, shared) != want {
			t.Errorf("%s, sharing is not %t", when, want)
		}
	}
	first, other := listen("own"), listen("shared")
	wantShared("beside another containerd", false)
	_ = other.Close()
	wantShared("once that has ended", true)
	_ = first.Close()
	listen("own")
	wantShared("after a restart", true)
}

func TestAShimIsKnownUnderAnyName(t *testing.T) {
	for command, want := range map[string]bool{
		"/usr/bin/containerd-shim-runc-v2 -namespace k8s.io -id 1 -address " + kubeconf.ContainerdSocket:       true,
		"/var/lib/muster/agent/files/3f9a -namespace k8s.io -id 1 -address " + kubeconf.ContainerdSocket:       true,
		"/usr/bin/containerd-shim-runc-v2 -namespace moby -id 1 -address " + kubeconf.StandardContainerdSocket: false,
		"ctr -namespace k8s.io -address " + kubeconf.ContainerdSocket:                                          false,
	} {
		if isShim(strings.Fields(command)) != want {
			t.Errorf("%s is a shim of Muster's: %t", command, !want)
		}
	}
}

func TestAnArchivesImagesAreToldFromOthers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pause.tar")
	archive, err := pause.Archive()
	if err := errors.Join(err, os.WriteFile(file, archive, 0o600)); err != nil {
		t.Fatal(err)
	}
	before := []string{pause.Image, "docker.io/library/nginx:1", "docker.io/team/app:2"}
	after := append(slices.Clone(before), "import-2026-01-01:1", "sha256:ab")
	for _, c := range []struct{ named, want []string }{
		{namesIn(file), before[:1]}, {[]string{"nginx:1", "team/app:2"}, before[1:]}, {[]string{"1"}, after[3:4]},
	} {
		if got := imagesOf(c.named, before, after); !slices.Equal(got, c.want) {
			t.Errorf("an archive that names %q has %q, not %q", c.named, got, c.want)
		}
	}
}
