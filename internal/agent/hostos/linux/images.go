//go:build linux

package linux

import (
	"bytes"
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
	present, err := r.ctr(ctx, nil, "images", "list", "--quiet")
	if err != nil {
		return err
	}
	if !slices.Contains(strings.Fields(present), pause.Image) {
		archive, err := pause.Archive()
		if err != nil {
			return err
		}
		if err := r.importArchive(ctx, bytes.NewReader(archive)); err != nil {
			return err
		}
	}
	entries, _ := os.ReadDir(r.ImageDir)
	for _, entry := range entries {
		if path := filepath.Join(r.ImageDir, entry.Name()); strings.HasSuffix(path, ".tar") {
			if err := r.importFile(ctx, path); err != nil {
				return fmt.Errorf("%s: %w; remove or replace the file", path, err)
			}
		}
	}
	return nil
}

func (r *run) importFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	marker, stamp := filepath.Join(r.nodeDir(), "imported", info.Name()), fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	if readLine(marker) == stamp {
		return nil
	}
	if err := r.importArchive(ctx, file); err != nil {
		return err
	}
	return writeFiles(map[string][]byte{marker: []byte(stamp)})
}

func (r *run) importArchive(ctx context.Context, archive io.Reader) error {
	before, err := r.ctr(ctx, nil, "images", "list", "--quiet")
	if err != nil {
		return err
	}
	if _, err := r.ctr(ctx, archive, "images", "import", "-"); err != nil {
		return err
	}
	after, err := r.ctr(ctx, nil, "images", "list", "--quiet")
	for _, name := range strings.Fields(after) {
		if err == nil && !slices.Contains(strings.Fields(before), name) && !strings.HasPrefix(name, "sha256:") {
			_, err = r.ctr(ctx, nil, "images", "label", name, pinned)
		}
	}
	return err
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
