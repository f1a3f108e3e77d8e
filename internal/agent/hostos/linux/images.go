//go:build linux

package linux

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/kubeconf"
)

// pinned keeps the kubelet from collecting an image that no registry could give back.
const pinned = "io.cri-containerd.pinned=pinned"

// importImages puts the pause image into containerd, again if it has gone, and each archive of the image directory once.
func (r *run) importImages(ctx context.Context) error {
	before, err := r.listImages(ctx)
	if err != nil {
		return err
	}
	lacksPause := !slices.Contains(before, pause.Image)
	if lacksPause {
		archive, err := pause.Archive()
		if err != nil {
			return err
		}
		if _, err := r.ctr(ctx, bytes.NewReader(archive), "images", "import", "-"); err != nil {
			return err
		}
	}
	markers, failure := r.importFiles(ctx)
	if !lacksPause && len(markers) == 0 {
		return failure
	}
	if err := r.pinImages(ctx, before); err != nil {
		return err
	}
	return cmp.Or(writeFiles(markers), failure)
}

// importFiles imports the archives that are new or changed, until one fails. It returns the files that will say so.
func (r *run) importFiles(ctx context.Context) (markers map[string][]byte, err error) {
	markers = map[string][]byte{}
	entries, _ := os.ReadDir(r.ImageDir)
	for _, entry := range entries {
		path := filepath.Join(r.ImageDir, entry.Name())
		if !strings.HasSuffix(path, ".tar") {
			continue
		}
		info, err := os.Stat(path)
		if err == nil {
			marker, stamp := filepath.Join(r.nodeDir(), "imported", info.Name()), fmt.Sprint(info.Size(), info.ModTime().UnixNano())
			if readLine(marker) == stamp {
				continue
			}
			// containerd unpacks an image when a pod first needs it, which on most hosts is never.
			if _, err = r.ctr(ctx, nil, "images", "import", "--no-unpack", path); err == nil {
				markers[marker] = []byte(stamp)
			}
		}
		if err != nil {
			return markers, fmt.Errorf("%s: %w; remove or replace the file", path, err)
		}
	}
	return markers, nil
}

func (r *run) pinImages(ctx context.Context, except []string) error {
	names, err := r.listImages(ctx)
	for _, name := range names {
		if err == nil && !slices.Contains(except, name) && !strings.HasPrefix(name, "sha256:") {
			_, err = r.ctr(ctx, nil, "images", "label", name, pinned)
		}
	}
	return err
}

func (r *run) listImages(ctx context.Context) ([]string, error) {
	names, err := r.ctr(ctx, nil, "images", "list", "--quiet")
	return strings.Fields(names), err
}

func (r *run) ctr(ctx context.Context, input io.Reader, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(r.binDir(), "ctr"),
		append([]string{"--address", kubeconf.ContainerdSocket, "--namespace", "k8s.io"}, args...)...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = input, &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("ctr %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(complaint.String()))
	}
	return string(out), nil
}
