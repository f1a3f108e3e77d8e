package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/lab"
	"github.com/muster/muster/internal/lab/qemu"
	"github.com/muster/muster/internal/release"
)

func newLabUp(env *environment, dir *string) *cobra.Command {
	var options lab.Options
	cmd := &cobra.Command{
		Use: "up", Short: "Start managers and hosts, and wait until the hosts are Available", Args: cobra.NoArgs,
		Example: "  sudo muster lab up --hosts 5 --racks 3\n  sudo muster lab up --hosts 3 --vms 1\n  sudo muster lab up --hosts 1 --bare 1\n  muster lab up --dir /tmp/fleet --hosts 1000 --racks 20 --simulate",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := options.Validate(); err != nil {
				return usageError{err}
			}
			made, err := lab.Up(cmd.Context(), *dir, options, env.ErrOut)
			if err != nil {
				return err
			}
			fmt.Fprintln(env.ErrOut, "The lab is up. To use it:")
			fmt.Fprintf(env.Out, "export MUSTER_CONFIG=%s\n", enroll.Quote(made.Kubeconfig()))
			if routable := made.Routable(); made.HasBGP() {
				fmt.Fprintf(env.ErrOut, "Its router takes BGP routes. This machine reaches an endpoints Pool with announce: bgp and the ranges %s and %s\n", routable[0], routable[1])
			} else if made.Routed {
				fmt.Fprintln(env.ErrOut, "Its router speaks no BGP, since BIRD is not installed. `make tools` in Muster's source installs it")
			}
			if files := made.SSHFiles(); options.SSH {
				fmt.Fprintf(env.ErrOut, "Its hosts are listed in %s. To enrol the first:\nmuster host enroll root@%s --identity %s --known-hosts %s\n",
					files.Inventory, made.Host(1).IPv4.Addr(), enroll.Quote(files.Identity), enroll.Quote(files.KnownHosts))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.Hosts, "hosts", 5, "the number of hosts that are made of namespaces")
	flags.IntVar(&options.VMs, "vms", 0, "the number of further hosts that are virtual machines, and run Debian")
	flags.StringVar(&options.VMImage, "vm-image", cmp.Or(os.Getenv("MUSTER_VM_IMAGE"), qemu.DefaultImage), "the directory that make vm-image has filled; also $MUSTER_VM_IMAGE")
	flags.IntVar(&options.Bare, "bare", 0, "the number of further hosts that are virtual machines with blank disks, and are off")
	flags.StringVar(&options.BareImage, "bare-image", cmp.Or(os.Getenv("MUSTER_METAL_IMAGE"), lab.DefaultBareImage), "the directory with the Image for bare hosts, which make vm-image has filled; also $MUSTER_METAL_IMAGE")
	flags.StringSliceVar(&options.BIOS, "bios", nil, "the bare `hosts` that have a BIOS, and not UEFI with Secure Boot")
	flags.StringVar((*string)(&options.DHCP), "dhcp", "", "with --bare, the managers' --dhcp (default: lease)")
	flags.IntVar(&options.Racks, "racks", 3, "the number of racks, over which the hosts are spread evenly")
	flags.IntVar(&options.Managers, "managers", 1, "the number of managers")
	flags.StringVar(&options.Store, "store", lab.Embedded, "where the managers keep their records: embedded, etcd or consul")
	flags.BoolVar(&options.Routed, "routed", false, "give each rack a subnet of its own, and a router that speaks BGP")
	flags.BoolVar(&options.NAT, "nat", false, "let the hosts reach what this machine reaches")
	flags.BoolVar(&options.SSH, "ssh", false, "boot the hosts with an SSH server and no agent, to be enrolled")
	flags.BoolVar(&options.Simulate, "simulate", false, "simulate the hosts: no root, no Kubernetes, thousands of them")
	flags.TextVar(&options.Subnet, "subnet", netip.Prefix{}, "the lab's IPv4 network as a `CIDR` (default: the first free one from 10.77.0.0)")
	flags.DurationVar(&options.Heartbeat, "heartbeat", 0, "the manager's --heartbeat (default: the manager's own)")
	flags.StringVar(&options.ReleaseDir, "release", cmp.Or(os.Getenv("MUSTER_RELEASE"), release.DefaultDir), "the directory with Kubernetes and etcd; also $MUSTER_RELEASE")
	return cmd
}
