//go:build linux

package linux

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
)

// pinned keeps the kubelet from collecting an image that no registry could give back. containerd 1.6 ignores it.
const pinned = "io.cri-containerd.pinned=pinned"

// imported is the note about one archive.
type imported struct {
	Stamp  string   `json:"stamp"`
	Images []string `json:"images"`
}

// ImportImages puts the pause image and those of the image directory into containerd, and again whenever one has gone.
func (h *Host) ImportImages(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	present, err := h.listImages(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(present, pause.Image) {
		archive, err := pause.Archive()
		if err != nil {
			return err
		}
		h.pauseSecured.Store(false)
		if _, err := h.ctr(ctx, bytes.NewReader(archive), "images", "import", "-"); err != nil {
			return err
		}
		if _, err := h.ctr(ctx, nil, "images", "label", pause.Image, pinned); err != nil {
			return err
		}
	}
	if err := h.securePause(); err != nil {
		return fmt.Errorf("putting the image %s on the disk: %w", pause.Image, err)
	}
	var failure error
	entries, _ := os.ReadDir(h.ImageDir)
	for _, entry := range entries {
		if file := filepath.Join(h.ImageDir, entry.Name()); strings.HasSuffix(file, ".tar") {
			if err := h.importFile(ctx, file, present); err != nil && failure == nil {
				failure = fmt.Errorf("%s: %w; remove or replace the file", file, err)
			}
		}
	}
	return failure
}

// importFile imports an archive that is new or changed, or of which an image is not present.
func (h *Host) importFile(ctx context.Context, file string, present []string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	notePath, stamp := filepath.Join(h.Dir(), "imported", filepath.Base(file)), fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	var note imported
	if json.Unmarshal(h.Read(notePath), &note) == nil && note.Stamp == stamp &&
		!slices.ContainsFunc(note.Images, func(name string) bool { return !slices.Contains(present, name) }) {
		return nil
	}
	before, err := h.listImages(ctx)
	if err != nil {
		return err
	}
	// containerd unpacks an image when a pod first needs it, which on most hosts is never.
	if _, err := h.ctr(ctx, nil, "images", "import", "--no-unpack", file); err != nil {
		return err
	}
	after, err := h.listImages(ctx)
	if err != nil {
		return err
	}
	note = imported{Stamp: stamp, Images: imagesOf(namesIn(file), before, after)}
	for _, name := range note.Images {
		if _, err := h.ctr(ctx, nil, "images", "label", name, pinned); err != nil {
			return err
		}
	}
	if err := h.syncBlobs(); err != nil {
		return err
	}
	content, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return durable.Write(notePath, content, 0o600)
}

// imagesOf returns what containerd calls the images that an archive names. A pod may have pulled one of them earlier, or another
// meanwhile, so the difference between the lists counts only for an archive that names none.
func imagesOf(named, before, after []string) (images []string) {
	for _, image := range after {
		short := strings.TrimPrefix(image, "docker.io/")
		if slices.Contains(named, image) || slices.Contains(named, short) || slices.Contains(named, strings.TrimPrefix(short, "library/")) {
			images = append(images, image)
		}
	}
	if len(images) > 0 {
		return images
	}
	return slices.DeleteFunc(slices.Clone(after), func(image string) bool { return slices.Contains(before, image) || strings.HasPrefix(image, "sha256:") })
}

// namesIn reads the names in an OCI or Docker archive. It seeks past the layers.
func namesIn(file string) (names []string) {
	content, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer content.Close()
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if err != nil {
			return names
		}
		decoder := json.NewDecoder(io.LimitReader(archive, 16<<20))
		switch path.Clean(header.Name) {
		case "index.json":
			var index struct {
				Manifests []struct{ Annotations map[string]string }
			}
			_ = decoder.Decode(&index)
			for _, manifest := range index.Manifests {
				names = append(names, cmp.Or(manifest.Annotations["io.containerd.image.name"], manifest.Annotations["org.opencontainers.image.ref.name"]))
			}
		case "manifest.json":
			var manifests []struct{ RepoTags []string }
			_ = decoder.Decode(&manifests)
			for _, manifest := range manifests {
				names = append(names, manifest.RepoTags...)
			}
		}
	}
}

func (h *Host) listImages(ctx context.Context) ([]string, error) {
	names, err := h.ctr(ctx, nil, "images", "list", "--quiet")
	return strings.Fields(names), err
}

func (h *Host) ctr(ctx context.Context, input io.Reader, args ...string) (string, error) {
	// containerd 2 would put its deprecation warnings before the cause.
	env := []string{"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true"}
	return command.Options{Input: input, Env: env}.Output(ctx, filepath.Join(h.binDir(), "ctr"),
		append([]string{"--address", kubeconf.ContainerdSocket, "--namespace", "k8s.io"}, args...)...)
}
