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
	"time"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/kubeconf"
)

// pinned keeps the kubelet from collecting an image that no registry could give back.
const pinned = "io.cri-containerd.pinned=pinned"

// ImportImages puts the pause image into containerd, again if it has gone, and each archive of the image directory once.
func (h *Host) ImportImages(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	before, err := h.listImages(ctx)
	if err != nil {
		return err
	}
	lacksPause := !slices.Contains(before, pause.Image)
	if lacksPause {
		archive, err := pause.Archive()
		if err != nil {
			return err
		}
		if _, err := h.ctr(ctx, bytes.NewReader(archive), "images", "import", "-"); err != nil {
			return err
		}
	}
	markers, failure := h.importFiles(ctx)
	if !lacksPause && len(markers) == 0 {
		return failure
	}
	if err := h.pinImages(ctx, before); err != nil {
		return err
	}
	return cmp.Or(writeFiles(markers), failure)
}

// importFiles imports the archives that are new or changed, until one fails. It returns the files that will say so.
func (h *Host) importFiles(ctx context.Context) (markers map[string][]byte, err error) {
	markers = map[string][]byte{}
	entries, _ := os.ReadDir(h.ImageDir)
	for _, entry := range entries {
		path := filepath.Join(h.ImageDir, entry.Name())
		if !strings.HasSuffix(path, ".tar") {
			continue
		}
		info, err := os.Stat(path)
		if err == nil {
			marker, stamp := filepath.Join(h.Dir(), "imported", info.Name()), fmt.Sprint(info.Size(), info.ModTime().UnixNano())
			if readLine(marker) == stamp {
				continue
			}
			// containerd unpacks an image when a pod first needs it, which on most hosts is never.
			if _, err = h.ctr(ctx, nil, "images", "import", "--no-unpack", path); err == nil {
				markers[marker] = []byte(stamp)
			}
		}
		if err != nil {
			return markers, fmt.Errorf("%s: %w; remove or replace the file", path, err)
		}
	}
	return markers, nil
}

func (h *Host) pinImages(ctx context.Context, except []string) error {
	names, err := h.listImages(ctx)
	for _, name := range names {
		if err == nil && !slices.Contains(except, name) && !strings.HasPrefix(name, "sha256:") {
			_, err = h.ctr(ctx, nil, "images", "label", name, pinned)
		}
	}
	return err
}

func (h *Host) listImages(ctx context.Context) ([]string, error) {
	names, err := h.ctr(ctx, nil, "images", "list", "--quiet")
	return strings.Fields(names), err
}

func (h *Host) ctr(ctx context.Context, input io.Reader, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(h.binDir(), "ctr"),
		append([]string{"--address", kubeconf.ContainerdSocket, "--namespace", "k8s.io"}, args...)...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = input, &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("ctr %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(complaint.String()))
	}
	return string(out), nil
}
