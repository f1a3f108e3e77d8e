package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/text"
)

func newHostAccept(env *environment) *cobra.Command {
	cmd := forEachHost(env, "accept", "accepted", "Make discovered machines the site's", (*client.Client).AcceptDiscovered)
	cmd.Long = `Make discovered machines the site's, so that they may be installed. Nothing is written to them yet.

Anyone on the boot network can appear as a discovered host. Compare what "muster describe host" shows with the machine that you expect.`
	return cmd
}

func newHostInstall(env *environment) *cobra.Command {
	var request api.InstallRequest
	var cancel bool
	o := &installOrder{env: env, done: "is being installed"}
	cmd := o.command("install", "Install an operating system on hosts", func(manager *client.Client, ctx context.Context, name string) error {
		if cancel {
			return manager.CancelInstall(ctx, name)
		}
		return manager.InstallHost(ctx, name, request)
	})
	cmd.Long = `Install an Image on hosts that are in no cluster. Each is switched off and on through its BMC, boots the installer, and comes up Available.

A first install writes nothing if any local disk holds something, unless --erase is given. A later one replaces only the system's disk.
For a host in a cluster, this takes up a reinstall that has failed.`
	cmd.Example = "  muster host install h7 h8 --wait\n  muster host install -l rack=r1 --image debian-13 --erase"
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cancel && (request != api.InstallRequest{} || o.wait) {
			return usagef("--cancel goes with no other flag than --selector")
		} else if cancel {
			o.done = "has no order any more"
		}
		return nil
	}
	cmd.Flags().StringVar(&request.Image, "image", "", "the Image (default: the host's spec.os.image, or the one last given here, or the site's)")
	cmd.Flags().BoolVar(&request.Erase, "erase", false, "first erase every local disk, which cannot be undone")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "withdraw the order to install or erase; what is written stays written")
	return cmd
}

func newHostErase(env *environment) *cobra.Command {
	o := &installOrder{env: env, done: "is being erased"}
	cmd := o.command("erase", "Erase every local disk of hosts, and switch them off", (*client.Client).EraseHost)
	cmd.Long = `Erase every local disk of hosts that are in no cluster, which cannot be undone. Each boots the installer, and ends blank, off and Pending.
Its status.lastErase says how each disk was erased.`
	cmd.Example = "  muster host erase h7 --wait"
	return cmd
}

// installOrder is what the commands that boot the installer share.
type installOrder struct {
	env            *environment
	done, selector string
	wait           bool
	timeout        time.Duration
}

func (o *installOrder) command(verb, short string, act hostAction) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " (NAME... | --selector LABELS)", Short: short, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			if (o.selector == "") == (len(names) == 0) {
				return usagef("name the hosts, or give --selector with their labels")
			}
			manager, err := o.env.client()
			if err != nil {
				return err
			}
			return o.give(cmd.Context(), manager, names, act)
		},
	}
	cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "the hosts with these labels")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "show the steps, and return when every host is done or has failed")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "stop waiting after this long; the work goes on")
	return cmd
}

func (o *installOrder) give(ctx context.Context, manager *client.Client, names []string, act hostAction) error {
	if o.selector != "" {
		hosts, err := manager.Hosts().List(ctx, metav1.ListOptions{LabelSelector: o.selector})
		if err != nil {
			return err
		}
		if len(hosts.Items) == 0 {
			return fmt.Errorf("no host has the labels %q; `muster get hosts --show-labels` lists them", o.selector)
		}
		for _, host := range hosts.Items {
			names = append(names, host.Name)
		}
	}
	var ordered []string
	refused := o.env.forEach("host", o.done, names, func(name string) error {
		err := act(manager, ctx, name)
		if err == nil {
			ordered = append(ordered, name)
		}
		return err
	})
	if !o.wait {
		return refused
	}
	return errors.Join(refused, o.await(ctx, manager, ordered))
}

func (o *installOrder) await(ctx context.Context, manager *client.Client, names []string) error {
	var failures []error
	open := sets.New(names...)
	err := follow(ctx, o.env, o.timeout, func(ctx context.Context) (string, bool, error) {
		at := map[string][]string{}
		for _, name := range sets.List(open) {
			host, err := manager.Hosts().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return "", false, err
			}
			switch installed := meta.FindStatusCondition(host.Status.Conditions, api.HostInstalled); {
			case installed != nil && installed.Reason == api.ReasonInstallFailed:
				failures = append(failures, fmt.Errorf("host %s: %s", name, installed.Message))
			case installed != nil && installed.Status == metav1.ConditionFalse:
				at[installed.Message] = append(at[installed.Message], name)
				continue
			default:
				fmt.Fprintf(o.env.Out, "host/%s is %s\n", name, host.Status.Phase)
			}
			open.Delete(name)
		}
		var lines []string
		for step, hosts := range at {
			lines = append(lines, text.List(hosts)+": "+step)
		}
		slices.Sort(lines)
		return strings.Join(lines, "; "), len(open) == 0, nil
	})
	return errors.Join(append(failures, err)...)
}
