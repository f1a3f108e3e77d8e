package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/enroll"
)

type enrollOptions struct {
	enroll.Enrolment
	binaries []string
}

func newHostEnroll(env *environment) *cobra.Command {
	var o enrollOptions
	cmd := &cobra.Command{
		Use: "enroll [USER@]HOST[:PORT]...", Short: "Install the agent on machines over SSH", Args: cobra.MinimumNArgs(1),
		Long: "Copy muster to each machine, install it as a systemd service, and join with a one-time token. Running it again is harmless.\n" +
			"HOST is an address, a DNS name, a name in ~/.ssh/config, or the name of a Host that has an address. A machine whose\n" +
			"address a Host has takes that Host's name, and any other its own hostname in lower case.\n" +
			"Users, ports, keys, certificates and jump hosts are those of ~/.ssh/config.",
		Example: "  muster host enroll root@10.0.0.11 root@10.0.0.12\n  muster host enroll admin@node{1..40} --sudo",
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := o.parse(args)
			if err != nil {
				return usageError{err}
			}
			if err := o.load(env); err != nil {
				return err
			}
			o.Step = func(target enroll.Target, step string) { fmt.Fprintf(env.ErrOut, "%s: %s\n", target.Text, step) }
			o.Done = func(name string, changed bool) {
				fmt.Fprintf(env.Out, "host.muster.dev/%s %s\n", name, orUnchanged(changed, "enrolled"))
			}
			return o.Run(cmd.Context(), targets)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Sudo, "sudo", false, "become root with sudo, which must not ask for a password")
	flags.StringArrayVarP(&o.SSH.Identities, "identity", "i", nil, "a private SSH key (default: the SSH agent's keys, then the configured ones)")
	flags.StringVarP(&o.SSH.ConfigFile, "ssh-config", "F", "", "the SSH configuration to follow (default ~/.ssh/config)")
	flags.StringVar(&o.SSH.KnownHosts, "known-hosts", "", "the file of trusted host keys (default: the configured ones, or ~/.ssh/known_hosts)")
	flags.BoolVar(&o.SSH.AcceptNew, "accept-new-host-keys", false, "trust and record the key of a machine not seen before; a changed key is still refused")
	flags.StringSliceVar(&o.Servers, "server", nil, "a manager's URL as the machines reach it (default: the Muster config's)")
	flags.StringVar(&o.NodeCIDR, "node-cidr", "", "use the machine's address in this network (default: the one that routes to the manager)")
	flags.StringArrayVar(&o.binaries, "binary", nil, "a muster to install in place of this one; give one for each architecture")
	flags.IntVar(&o.Parallel, "parallel", 16, "how many machines to work on at once")
	flags.DurationVar(&o.Timeout, "timeout", 5*time.Minute, "how long one machine may take")
	return cmd
}

func (o *enrollOptions) parse(args []string) (targets []enroll.Target, err error) {
	faults := []error{checkNodeCIDR(o.NodeCIDR)}
	for _, arg := range args {
		target, err := enroll.ParseTarget(arg)
		targets, faults = append(targets, target), append(faults, err)
	}
	if o.Parallel < 1 {
		faults = append(faults, fmt.Errorf("--parallel is %d; give at least 1", o.Parallel))
	}
	if o.Timeout <= 0 {
		faults = append(faults, fmt.Errorf("--timeout is %s; give a time such as 5m", o.Timeout))
	}
	return targets, errors.Join(faults...)
}

func (o *enrollOptions) load(env *environment) error {
	config, err := env.restConfig()
	if err != nil {
		return err
	}
	var faults [4]error
	if len(o.Servers) == 0 {
		o.Servers, faults[0] = []string{config.Host}, refuseLoopback(config.Host)
	}
	o.Manager, faults[1] = env.client()
	faults[2] = o.SSH.Check()
	o.Binaries, faults[3] = enroll.LoadBinaries(o.binaries)
	return errors.Join(faults[:]...)
}

func refuseLoopback(server string) error {
	parsed, err := url.Parse(server)
	if err != nil {
		return err
	}
	if address, _ := netip.ParseAddr(parsed.Hostname()); address.IsLoopback() || parsed.Hostname() == "localhost" {
		return fmt.Errorf("the Muster config reaches the manager at %s, where other machines cannot. Give the URL that they should use with --server", server)
	}
	return nil
}

func checkNodeCIDR(text string) error {
	if _, err := netip.ParsePrefix(text); text != "" && err != nil {
		return fmt.Errorf("--node-cidr %q is not a network such as 10.0.0.0/24", text)
	}
	return nil
}

func orUnchanged(changed bool, outcome string) string {
	if changed {
		return outcome
	}
	return "unchanged"
}
