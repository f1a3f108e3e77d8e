//go:build linux

package linux

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/agent/pause"
)

func hostWithFiles(t *testing.T, files map[string]string) *Host {
	t.Helper()
	h, err := New(Options{DataDir: t.TempDir()})
	for name, content := range files {
		path := filepath.Join(h.DataDir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600), os.Chmod(path, 0o755))
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestADownloadThatWasCutOffIsRemoved(t *testing.T) {
	h := hostWithFiles(t, map[string]string{"files/.partial-1": "half"})
	h.HasFile("sha256:" + strings.Repeat("0", 64))
	if left, _ := os.ReadDir(string(h.files)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestOnlyABlankPauseProgramIsWrittenAgain(t *testing.T) {
	const layers = "node/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/"
	program, _ := pause.Program(runtime.GOARCH)
	h := hostWithFiles(t, map[string]string{
		layers + "1/fs/pause": "", layers + "2/fs/pause": strings.Repeat("\x00", len(program)),
		layers + "3/fs/pause": "another image's", layers + "4/fs/pause": "", layers + "4/fs/play": "",
	})
	if err := h.securePause(); err != nil {
		t.Fatal(err)
	}
	for layer, want := range map[string]string{"1": string(program), "2": string(program), "3": "another image's", "4": ""} {
		if got := h.Read(filepath.Join(h.DataDir, layers, layer, "fs/pause")); string(got) != want {
			t.Errorf("layer %s has %q", layer, got)
		}
	}
}

func TestTheAddOnThatWasInUseLastStays(t *testing.T) {
	h, dir := hostWithFiles(t, nil), t.TempDir()
	for i, name := range []string{"other-v1", "traefik-v1", "traefik-v2", "traefik-v1", "traefik-v3", "traefik-v3"} {
		path := filepath.Join(dir, name)
		if !h.Exists(path) {
			fetched := time.Unix(int64(i), 0)
			if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, fetched, fetched)); err != nil {
				t.Fatal(err)
			}
		}
		if err := h.dropOlder(path); err != nil {
			t.Fatal(err)
		}
	}
	left, _ := filepath.Glob(dir + "/*")
	if got := strings.ReplaceAll(strings.Join(left, " "), dir+"/", ""); got != "other-v1 traefik-v1 traefik-v3" {
		t.Errorf("%s are left", got)
	}
}
