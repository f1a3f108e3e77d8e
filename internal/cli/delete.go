package cli

import (
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	kubectldelete "k8s.io/kubectl/pkg/cmd/delete"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/muster/muster/api"
)

func newDelete(env *environment) *cobra.Command {
	flags := kubectldelete.NewDeleteCommandFlags("containing the resources to delete.")
	cmd := &cobra.Command{
		Use: "delete (TYPE NAME... | -f FILE)", Short: "Delete resources", SuggestFor: []string{"rm", "remove"},
		Long: "Delete resources, and wait until they are gone. A Cluster goes once each of its hosts is wiped, or quarantined if it is silent,\n" +
			"and takes its Apps along. An App goes once its cluster has removed what it made, or cannot be reached.",
		Example: `  muster delete cluster shop
  muster delete -f examples/cluster.yaml --wait=false`,
		Run: func(cmd *cobra.Command, args []string) {
			factory := newFactory(env)
			options, err := flags.ToOptions(nil, env.IOStreams)
			cmdutil.CheckErr(err)
			cmdutil.CheckErr(options.Complete(factory, args, cmd))
			cmdutil.CheckErr(options.Validate())
			options.DynamicClient = deletionWaiter{Interface: options.DynamicClient, announce: sync.OnceFunc(func() {
				fmt.Fprintln(env.ErrOut, "waiting for the hosts to be wiped; `muster get hosts -o wide` shows how far they are")
			})}
			cmdutil.CheckErr(options.RunDelete(factory))
		},
	}
	flags.AddFlags(cmd)
	cmdutil.AddDryRunFlag(cmd)
	return fromKubectl(env, cmd, "cascade", "force", "grace-period", "now", "raw")
}

// deletionWaiter is the client that kubectl waits with, once it has sent every deletion.
type deletionWaiter struct {
	dynamic.Interface
	announce func()
}

func (w deletionWaiter) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	if resource == api.GroupVersion.WithResource("clusters") {
		w.announce()
	}
	return w.Interface.Resource(resource)
}
