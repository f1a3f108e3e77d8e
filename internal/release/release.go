// Package release gathers the programs of a Kubernetes version, from a directory or from their makers, into a Release.
package release

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const parallelTransfers = 4

// File is a program on the local disk.
type File struct {
	api.ReleaseFile
	Path string
}

// Add uploads what the manager lacks and only then creates the Release, so no Release ever names a missing file.
// It reports whether the Release is new.
func Add(ctx context.Context, manager *client.Client, version string, files []File, progress io.Writer) (created bool, err error) {
	release := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: version}}
	for _, file := range files {
		release.Spec.Files = append(release.Spec.Files, file.ReleaseFile)
	}
	if err := refuseRival(ctx, manager, release); err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(parallelTransfers)
	for _, file := range files {
		held, err := manager.HasFile(uploading, file.Digest)
		if err == nil && held {
			continue
		}
		fmt.Fprintf(progress, "Uploading %s for %s (%d MiB)\n", file.Name, file.Architecture, file.Size>>20)
		uploads.Go(func() error { return upload(uploading, manager, file) })
	}
	if err := uploads.Wait(); err != nil {
		return false, err
	}
	_, err = manager.Releases().Create(ctx, release, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return false, refuseRival(ctx, manager, release)
	}
	return err == nil, err
}

// refuseRival fails if the Release exists without one of the wanted files.
func refuseRival(ctx context.Context, manager *client.Client, wanted *api.Release) error {
	existing, err := manager.Releases().Get(ctx, wanted.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, file := range wanted.Spec.Files {
		if !slices.Contains(existing.Spec.Files, file) {
			return fmt.Errorf("release %[1]s exists without this %[2]s for %[3]s, and a Release never changes. To replace it, first run `muster delete release %[1]s`",
				wanted.Name, file.Name, file.Architecture)
		}
	}
	return nil
}

func upload(ctx context.Context, manager *client.Client, file File) error {
	content, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := manager.PutFile(ctx, file.Digest, content); err != nil {
		return fmt.Errorf("uploading %s: %w", file.Path, err)
	}
	return nil
}
