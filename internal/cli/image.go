package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/internal/osimage"
)

func newImage(env *environment) *cobra.Command {
	return parent("image", "Manage the operating systems that hosts are installed with", newImageAdd(env), newImageBuild(env))
}

func newImageAdd(env *environment) *cobra.Command {
	var from osimage.Source
	cmd := &cobra.Command{
		Use: "add [NAME]", Short: "Add a disk image, from a distribution or from `muster image build`", Args: cobra.MaximumNArgs(1),
		Long: `Add a whole disk with a GPT: raw or qcow2, plain or compressed with gzip, xz, zstd or bzip2, or alone in a tar archive.
An Image without an installer borrows that of another. An Image never changes, so a newer disk needs a new name.
With --from, NAME is by default that of the directory.`,
		Example: "  muster image add --from debian-13\n  muster image add ubuntu-24.04 --disk noble-server-cloudimg-amd64.img",
		RunE: func(cmd *cobra.Command, args []string) error {
			name := filepath.Base(from.Built)
			switch {
			case from.Disk == "" && from.Built == "":
				return usagef("name a file or a URL with --disk, or with --from a directory that `muster image build` has made")
			case len(args) > 0:
				name = args[0]
			case from.Built == "":
				return usagef("give the Image a name, such as ubuntu-24.04")
			}
			if len(validation.IsDNS1123Subdomain(name)) > 0 {
				return usagef("%q cannot name an Image; give a name of lower-case letters, digits, '-' and '.', such as debian-13", name)
			}
			if err := from.Check(); err != nil {
				return usageError{err}
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			outcome, err := osimage.Add(cmd.Context(), manager, name, from, env.ErrOut)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(env.Out, "image.muster.dev/%s %s\n", name, outcome)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from.Built, "from", "", "take the disk and the installer from a directory that muster image build has made")
	flags.StringVar(&from.Disk, "disk", "", "the disk's file, or its http or https URL")
	flags.StringVar(&from.Checksum, "checksum", "", "sha256:HEX or sha512:HEX, of the file as it is published; a URL needs it")
	flags.StringVar(&from.Installer, "installer", "", "the directory with the files that boot the installer")
	flags.StringVar(&from.Architecture, "arch", "", "amd64 or arm64; by default what the root partition's type says, or else amd64")
	for _, other := range []string{"disk", "checksum", "installer"} {
		cmd.MarkFlagsMutuallyExclusive("from", other)
	}
	return cmd
}
