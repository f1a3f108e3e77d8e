package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/osimage"
	"github.com/muster/muster/internal/osimage/debian"
)

func newImageBuild(env *environment) *cobra.Command {
	o := debian.Options{Dir: "debian-13", Step: func(step string) { fmt.Fprintln(env.ErrOut, step) }}
	cmd := &cobra.Command{
		Use: "build [DIR]", Short: "Make Debian 13's disk, and the files that boot the installer", Args: cobra.MaximumNArgs(1),
		Long: `Make Debian 13's disk, and the files that boot the installer, from Debian's packages. DIR is by default debian-13. It needs no manager.
It runs as root on x86-64 Linux, with mmdebstrap, e2fsprogs, dosfstools and mtools.`,
		Example: "  muster image build\n  muster image build debian-13-iscsi --packages /media/usb/debs --include open-iscsi",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.Dir = args[0]
			}
			if err := o.Check(); err != nil {
				return usageError{err}
			}
			if err := debian.Build(cmd.Context(), o); err != nil {
				return err
			}
			if o.InstallerOnly {
				_, err := fmt.Fprintf(env.Out, "Built in %s. Give that to --installer when you add a disk.\n", o.Dir)
				return err
			}
			if err := osimage.PackBuilt(cmd.Context(), o.Dir, env.ErrOut); err != nil {
				return err
			}
			_, err := fmt.Fprintf(env.Out, "Built. Add it with `muster image add --from %s`.\n", o.Dir)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Mirrors, "mirror", nil, "a mirror's URL, or a whole line of a sources.list, in place of Debian's own; may be repeated")
	flags.StringVar(&o.Packages, "packages", "", "take the .deb files in this directory, and download nothing")
	flags.StringVar(&o.SavePackages, "save-packages", "", "keep the .deb files in this directory, for --packages")
	flags.StringSliceVar(&o.Include, "include", nil, "more packages for the disk")
	flags.IntVar(&o.SectorSize, "sector-size", 512, "4096 for hosts whose system disk has sectors of that size")
	flags.BoolVar(&o.NoFirmware, "no-firmware", false, "leave out the firmware of network cards and disk controllers, which is not free")
	flags.BoolVar(&o.InstallerOnly, "installer-only", false, "make no disk")
	return cmd
}
