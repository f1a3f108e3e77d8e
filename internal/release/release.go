// Package release gathers the programs of a Kubernetes version, from a directory or from their makers, into a Release.
package release

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const parallelTransfers = 4

// File is a program on the local disk.
type File struct {
	api.ReleaseFile
	Path string
	// Version is empty if it is unknown.
	Version string
}

// Added is the Release that has some files, and what it took: created, configured or unchanged.
type Added struct{ Name, Outcome string }

// Add gives the files a Release of a version: the revision that has them, or else a new one. It uploads what the manager lacks first,
// so no Release ever names a missing file. A version that names a revision gets that one or none.
func Add(ctx context.Context, manager *client.Client, version string, files []File, progress io.Writer) (added Added, err error) {
	wanted := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: api.KubernetesOf(version)}}
	if wanted.Spec.Versions, err = versionsOf(files); err != nil {
		return added, err
	}
	for _, file := range files {
		wanted.Spec.Files = append(wanted.Spec.Files, file.ReleaseFile)
	}
	// Someone else may add the same version at the same time.
	err = retry.OnError(retry.DefaultRetry, func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }, func() error {
		revisions, err := Revisions(ctx, manager, version)
		if err != nil {
			return err
		}
		old, next, err := place(revisions, version, wanted)
		if err != nil {
			return err
		}
		if err := uploadAll(ctx, manager, files, progress); err != nil {
			return err
		}
		if added, err = store(ctx, manager, old, next); added.Outcome == "created" && len(revisions) > 0 {
			fmt.Fprintf(progress, "This is revision %d, for %s. A cluster that runs an earlier one stays on it until its spec.version is %s.\n",
				api.RevisionOf(next.Name), strings.Join(next.Architectures(), " and "), next.Name)
		}
		return err
	})
	return added, err
}

// Revisions returns the Releases that a version allows, the newest first.
func Revisions(ctx context.Context, manager *client.Client, version string) ([]api.Release, error) {
	all, err := manager.Releases().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	revisions := slices.DeleteFunc(all.Items, func(r api.Release) bool { return !api.AllowsRelease(version, r.Name) })
	slices.SortFunc(revisions, func(a, b api.Release) int { return api.CompareVersions(b.Name, a.Name) })
	return revisions, nil
}

// place returns the revision that the wanted files belong to, as it is and as it is to be. old is nil for a new one.
func place(revisions []api.Release, version string, wanted *api.Release) (old, next *api.Release, err error) {
	for i := range revisions {
		old = &revisions[i]
		// Only the newest takes another architecture, since that is the one which new clusters get.
		if next = joined(old, wanted); next != nil && (i == 0 || len(next.Spec.Files) == len(old.Spec.Files)) {
			return old, next, nil
		}
	}
	next = wanted.DeepCopy()
	kubernetes, revision := api.SplitRelease(version)
	switch {
	case revision > 0 && len(revisions) > 0:
		return nil, nil, fmt.Errorf("release %s has other files, and a revision never changes. `muster release add %s` makes these the next one", revisions[0].Name, kubernetes)
	case len(revisions) > 0:
		revision = api.RevisionOf(revisions[0].Name) + 1
	}
	next.Name = api.ReleaseName(kubernetes, revision)
	if why := next.Unsupported(); why != "" {
		return nil, nil, fmt.Errorf("release %s is not added: %s", next.Name, why)
	}
	return nil, next, nil
}

// joined returns a Release with the architectures and versions that it lacks of another, or nil if the two disagree.
func joined(old, wanted *api.Release) *api.Release {
	next, has := old.DeepCopy(), old.Architectures()
	if slices.ContainsFunc(wanted.Architectures(), func(a string) bool { return slices.Contains(has, a) && !old.SameFiles(wanted, a) }) {
		return nil
	}
	for _, file := range wanted.Spec.Files {
		if !slices.Contains(has, file.Architecture) {
			next.Spec.Files = append(next.Spec.Files, file)
		}
	}
	found := wanted.Spec.Versions.ByFile()
	for file, version := range next.Spec.Versions.ByFile() {
		if *version = cmp.Or(*version, *found[file]); *found[file] != "" && *found[file] != *version {
			return nil
		}
	}
	return next
}

func store(ctx context.Context, manager *client.Client, old, next *api.Release) (added Added, err error) {
	added.Name = next.Name
	switch {
	case old == nil:
		added.Outcome = "created"
		_, err = manager.Releases().Create(ctx, next, metav1.CreateOptions{FieldValidation: metav1.FieldValidationIgnore})
	case len(old.Spec.Files) != len(next.Spec.Files) || old.Spec.Versions != next.Spec.Versions:
		added.Outcome = "configured"
		_, err = manager.Releases().Update(ctx, next, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationIgnore})
	default:
		added.Outcome = "unchanged"
	}
	// A store of format 1 takes no versions. Agents then check the steps by themselves.
	if none := (api.ProgramVersions{}); apierrors.IsForbidden(err) && next.Spec.Versions != none && (old == nil || old.Spec.Versions == none) {
		next.Spec.Versions = none
		return store(ctx, manager, old, next)
	}
	if err != nil {
		return Added{}, err
	}
	return added, nil
}

func uploadAll(ctx context.Context, manager *client.Client, files []File, progress io.Writer) error {
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(parallelTransfers)
	var saying sync.Mutex
	for _, file := range files {
		uploads.Go(func() error {
			return manager.EnsureFile(uploading, file.Digest, file.Path, func() {
				saying.Lock()
				defer saying.Unlock()
				fmt.Fprintf(progress, "Uploading %s for %s (%d MiB)\n", file.Name, file.Architecture, file.Size>>20)
			})
		})
	}
	return uploads.Wait()
}
