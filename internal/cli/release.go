package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
)

type releaseOptions struct {
	release.Download
	dir string
}

func newRelease(env *environment) *cobra.Command {
	return parent("release", "Manage the Kubernetes versions that clusters can run", newReleaseAdd(env), newReleaseDownload(env))
}

func newReleaseAdd(env *environment) *cobra.Command {
	o := releaseOptions{Download: release.Download{Progress: env.ErrOut}}
	cmd := &cobra.Command{
		Use: "add [VERSION]", Short: "Add a Kubernetes version, from its makers or from a directory", Args: cobra.MaximumNArgs(1),
		Long: `Add a Kubernetes version, from its makers or from a directory. Other files for a version that the site has become its next
revision, such as v1.34.3-r2. New clusters get the newest revision; a running one stays on its own until "muster upgrade".`,
		Example: "  muster release add v1.34.3\n  muster release add --from /media/usb/v1.34.3",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && o.dir == "" {
				return usagef("name a version to download, such as %s, or a directory with --from", release.DefaultVersion)
			}
			if err := o.parse(args); err != nil {
				return err
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			add := o.addFromDir
			if o.dir == "" {
				add = o.addFromMakers
			}
			added, err := add(cmd.Context(), manager)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(env.Out, "release.muster.dev/%s %s\n", added.Name, added.Outcome)
			return err
		},
	}
	cmd.Flags().StringVar(&o.dir, "from", "", "take the programs from this directory, and download nothing")
	o.addFlags(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("from", "arch")
	cmd.MarkFlagsMutuallyExclusive("from", "mirror")
	return cmd
}

func newReleaseDownload(env *environment) *cobra.Command {
	o := releaseOptions{Download: release.Download{Progress: env.ErrOut}}
	cmd := &cobra.Command{
		Use: "download VERSION DIR", Short: "Download a Kubernetes version, to carry to a site without internet", Args: cobra.ExactArgs(2),
		Example: "  muster release download v1.34.3 /media/usb/v1.34.3",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(args); err != nil {
				return err
			}
			return o.To(cmd.Context(), args[1])
		},
	}
	o.addFlags(cmd.Flags())
	return cmd
}

func (o *releaseOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Architectures, "arch", []string{"amd64", "arm64"}, "the architectures to download")
	flags.StringVar(&o.Mirror, "mirror", "", "download from URL/dl.k8s.io/… and URL/github.com/… instead")
}

func (o *releaseOptions) parse(args []string) error {
	faults := make([]error, 1)
	if len(args) > 0 {
		o.Version, faults[0] = release.ParseVersion(args[0])
	}
	o.Architectures = slices.Compact(slices.Sorted(slices.Values(o.Architectures)))
	if list := strings.Join(o.Architectures, ","); !slices.Contains([]string{"amd64", "arm64", "amd64,arm64"}, list) {
		faults = append(faults, fmt.Errorf("--arch is %q; give amd64, arm64 or both", list))
	}
	if mirror, err := url.Parse(o.Mirror); o.Mirror != "" && (err != nil || mirror.Host == "" || mirror.User != nil || mirror.Scheme != "https" && mirror.Scheme != "http") {
		faults = append(faults, errors.New("--mirror must be an http or https URL without a password"))
	}
	if err := errors.Join(faults...); err != nil {
		return usageError{err}
	}
	return nil
}

// isDownloaded reports whether a Release has all that a download would bring, and the manager all of its files.
func (o *releaseOptions) isDownloaded(ctx context.Context, manager *client.Client, existing *api.Release) bool {
	return existing.Spec.Versions == release.Pinned &&
		!slices.ContainsFunc(o.Architectures, func(wanted string) bool { return !slices.Contains(existing.Architectures(), wanted) }) &&
		!slices.ContainsFunc(existing.Spec.Files, func(file api.ReleaseFile) bool {
			held, err := manager.HasFile(ctx, file.Digest)
			return err != nil || !held
		})
}

func (o *releaseOptions) addFromMakers(ctx context.Context, manager *client.Client) (added release.Added, err error) {
	revisions, err := release.Revisions(ctx, manager, o.Version)
	if err != nil {
		return added, err
	}
	for _, existing := range revisions {
		if o.isDownloaded(ctx, manager, &existing) {
			return release.Added{Name: existing.Name, Outcome: "unchanged"}, nil
		}
	}
	if o.dir, err = os.MkdirTemp("", "muster-release-"); err != nil {
		return added, err
	}
	defer os.RemoveAll(o.dir)
	if err := o.To(ctx, o.dir); err != nil {
		return added, err
	}
	files, err := release.Scan(o.dir)
	if err != nil {
		return added, err
	}
	for i, file := range files {
		if pinned := release.Pinned.ByFile()[file.Name]; pinned != nil {
			files[i].Version = *pinned
		}
	}
	return release.Add(ctx, manager, o.Version, files, o.Progress)
}

func (o *releaseOptions) addFromDir(ctx context.Context, manager *client.Client) (added release.Added, err error) {
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return added, err
	}
	files, err := release.Scan(o.dir)
	if err != nil {
		return added, err
	}
	if o.Version, err = release.Version(ctx, files, o.Version); err != nil {
		return added, err
	}
	return release.Add(ctx, manager, o.Version, files, o.Progress)
}
