// Package osimage makes an Image of a disk as distributions publish it, or of what `muster image build` has made.
package osimage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/osimage/debian"
)

// Source is where an Image's files are.
type Source struct {
	// Built is a directory that `muster image build` has filled. It takes the place of Disk and Installer.
	// Its disk is compressed already, so adding it costs only the upload.
	Built string
	// Disk is a file or a URL. Checksum is ALGORITHM:HEX, and a URL needs it.
	Disk, Checksum string
	// Installer is a directory with the installer's files, or "".
	Installer string
	// Architecture is by default the one that the type of the root partition names, or else amd64.
	Architecture string
}

// Add uploads what the manager lacks, and then makes the Image. It returns created, or unchanged for one that has these files already.
func Add(ctx context.Context, manager *client.Client, name string, from Source, progress io.Writer) (outcome string, err error) {
	// A manager that cannot be reached should not cost a download.
	if _, err := manager.Images().List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsNotFound(err) {
		return "", fmt.Errorf("the manager is too old to have Images; upgrade it: %w", err)
	} else if err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(tempDir(), "muster-image-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	image := &api.Image{ObjectMeta: metav1.ObjectMeta{Name: name}}
	var paths map[string]string
	if image.Spec, paths, err = from.gather(ctx, work, progress); err != nil {
		return "", err
	}
	// Someone else may add the same name meanwhile. A manager times out while the others are still copying a large disk.
	mayPass := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsTimeout(err) }
	err = retry.OnError(retry.DefaultRetry, mayPass, func() error {
		outcome, err = store(ctx, manager, image, paths, progress)
		return err
	})
	return outcome, err
}

// tempDir avoids /tmp, which is often in memory.
func tempDir() string {
	if _, err := os.Stat("/var/tmp"); err == nil {
		return cmp.Or(os.Getenv("TMPDIR"), "/var/tmp")
	}
	return os.TempDir()
}

// gather returns the spec, and each of its files' paths by digest.
func (s Source) gather(ctx context.Context, work string, progress io.Writer) (spec api.ImageSpec, paths map[string]string, err error) {
	if s.Built != "" {
		s.Disk, s.Installer = filepath.Join(s.Built, debian.DiskFile), filepath.Join(s.Built, debian.InstallerDir)
	}
	paths = map[string]string{}
	if s.Installer != "" {
		if spec.Installer, err = scanInstaller(s.Installer, paths); err != nil {
			return spec, nil, err
		}
	}
	disk, found := packedIn(s.Built)
	if !found {
		if disk, err = s.pack(ctx, work, progress); err != nil {
			return spec, nil, err
		}
	}
	spec.Disk, spec.Architecture, paths[disk.Digest] = disk.ImageDisk, cmp.Or(s.Architecture, disk.Architecture, "amd64"), disk.path
	if disk.Architecture != "" && disk.Architecture != spec.Architecture {
		return spec, nil, fmt.Errorf("the disk's root partition is marked as one for %s; leave out --arch", disk.Architecture)
	}
	return spec, paths, nil
}

func store(ctx context.Context, manager *client.Client, image *api.Image, paths map[string]string, progress io.Writer) (string, error) {
	old, err := manager.Images().Get(ctx, image.Name, metav1.GetOptions{})
	exists := err == nil
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return "", err
	case exists && !equality.Semantic.DeepEqual(old.Spec, image.Spec):
		return "", fmt.Errorf("image %s has other files, and an Image never changes. Add these under a new name, or run `muster delete image %[1]s` first", image.Name)
	}
	for digest, size := range image.Files() {
		begin := func() { fmt.Fprintf(progress, "Uploading %s (%d MiB)\n", filepath.Base(paths[digest]), size>>20) }
		if err := manager.EnsureFile(ctx, digest, paths[digest], begin); err != nil {
			return "", err
		}
	}
	if exists {
		return "unchanged", nil
	}
	_, err = manager.Images().Create(ctx, image, metav1.CreateOptions{})
	return "created", err
}
