package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	kubectldelete "k8s.io/kubectl/pkg/cmd/delete"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
)

func newDelete(env *environment) *cobra.Command {
	flags := kubectldelete.NewDeleteCommandFlags("containing the resources to delete.")
	var eraseVolumes bool
	cmd := &cobra.Command{
		Use: "delete (TYPE NAME... | -f FILE)", Short: "Delete resources", SuggestFor: []string{"rm", "remove"},
		Long: "Delete resources, and wait until they are gone. A Cluster goes once each of its hosts is wiped, or quarantined if it is silent,\n" +
			"and takes its Apps along. An App goes once its cluster has removed what it made, or cannot be reached.\n\n" +
			"A Cluster whose hosts hold data is refused, unless --erase-volumes gives that up. No snapshot has the volumes.",
		Example: `  muster delete cluster shop
  muster delete cluster shop --erase-volumes --dry-run=server
  muster delete -f examples/cluster.yaml --wait=false`,
		Run: func(cmd *cobra.Command, args []string) {
			deleted := watchDeletions(env, eraseVolumes)
			factory := newFactory(env)
			options, err := flags.ToOptions(nil, env.IOStreams)
			cmdutil.CheckErr(err)
			cmdutil.CheckErr(options.Complete(factory, args, cmd))
			cmdutil.CheckErr(options.Validate())
			waiting, waited := context.WithCancel(cmd.Context())
			defer waited()
			options.DynamicClient = deletionWaiter{Interface: options.DynamicClient, announce: sync.OnceFunc(func() {
				fmt.Fprintln(env.ErrOut, "waiting for the hosts to be wiped; `muster get hosts -o wide` shows how far they are")
				go tellWhatHoldsUp(waiting, env, slices.Clone(deleted.clusters))
			})}
			err = options.RunDelete(factory)
			waited()
			deleted.report(cmd.Context())
			cmdutil.CheckErr(err)
		},
	}
	flags.AddFlags(cmd)
	cmd.Flags().BoolVar(&eraseVolumes, "erase-volumes", false, "give up the data on the hosts of the Clusters that are deleted")
	cmdutil.AddDryRunFlag(cmd)
	return fromKubectl(env, cmd, "cascade", "force", "grace-period", "now", "raw")
}

// tellWhatHoldsUp says, until ctx ends, when a deleted cluster has turned out to hold data. kubectl's wait says nothing.
func tellWhatHoldsUp(ctx context.Context, env *environment, clusters []*api.Cluster) {
	manager, err := env.client()
	if err != nil {
		return
	}
	told := map[string]bool{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, deleted := range clusters {
			cluster, err := manager.Clusters(deleted.Namespace).Get(ctx, deleted.Name, metav1.GetOptions{})
			if err != nil {
				continue
			}
			if blocker := cluster.Blocker(); blocker.Reason == api.ReasonHoldsData && !told[blocker.Message] && blocker.ObservedGeneration == cluster.Generation {
				told[blocker.Message] = true
				fmt.Fprintf(env.ErrOut, "cluster %s waits: %s\n", cluster.Name, progress.Clean(blocker.Message))
			}
		}
	}, 2*time.Second)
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
