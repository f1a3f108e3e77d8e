package cli

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

// backUpCluster takes a snapshot, and also writes it to path unless that is empty.
func backUpCluster(ctx context.Context, env *environment, cluster, path string) error {
	if _, err := os.Lstat(path); err == nil && path != "-" {
		return fmt.Errorf("%s exists; choose another name", path)
	}
	manager, namespace, err := env.clientAndNamespace()
	if err != nil {
		return err
	}
	name, err := takeSnapshot(ctx, env, manager, namespace, cluster)
	if err != nil {
		return err
	}
	done := fmt.Sprintf("snapshot.%s/%s taken", api.Group, name)
	if path == "" {
		_, err = fmt.Fprintln(env.Out, done)
		return err
	}
	return env.writeOutput(path, done, func(w io.Writer) error { return readSnapshot(ctx, manager, namespace, name, w) })
}

// takeSnapshot returns the name of a Snapshot that has all that was written before the call.
func takeSnapshot(ctx context.Context, env *environment, manager *client.Client, namespace, cluster string) (string, error) {
	order, err := manager.OrderSnapshot(ctx, namespace, cluster)
	if err != nil {
		return "", err
	}
	requested := func(ctx context.Context) (names []string, err error) {
		snapshots, err := snapshotsNamed(ctx, manager, namespace, cluster)
		for _, snapshot := range snapshots {
			if cause := snapshot.Status.Cause; cause == api.SnapshotRequested || cause == api.SnapshotLast {
				names = append(names, snapshot.Name)
			}
		}
		return names, err
	}
	earlier, err := requested(ctx)
	if err != nil {
		return "", err
	}
	// Somebody else's later order takes the place of this one, and serves as well.
	isOurs := func(name string) bool { return name == order.Name || !slices.Contains(earlier, name) }
	// A large snapshot takes as long as it takes. One that stands still is overdue, which ends the wait.
	err = awaitCluster(ctx, env, 0, "snapshot "+order.Name, func(ctx context.Context) (string, error) {
		names, err := requested(ctx)
		if i := slices.IndexFunc(names, isOurs); i >= 0 {
			order.Name = names[i]
			return "", nil
		} else if err != nil {
			return "", err
		}
		now, err := manager.Clusters(namespace).Get(ctx, cluster, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		for _, kind := range []string{api.ClusterQuorum, api.ClusterBackedUp} {
			if c := meta.FindStatusCondition(now.Status.Conditions, kind); c != nil && slices.Contains([]string{api.ReasonQuorumLost, api.ReasonDiskFull, api.ReasonAddressChanged, api.ReasonHostSilent, api.ReasonSnapshotOverdue}, c.Reason) {
				return "", fmt.Errorf("cluster %q cannot take a snapshot now, and keeps trying: %s", cluster, c.Message)
			}
		}
		return "taking a snapshot of " + cluster, nil
	})
	return order.Name, err
}

// readSnapshot writes a Snapshot as `etcdutl snapshot restore` reads it.
func readSnapshot(ctx context.Context, manager *client.Client, namespace, name string, to io.Writer) error {
	packed, err := manager.SnapshotFile(ctx, namespace, name)
	if err != nil {
		return err
	}
	defer packed.Close()
	content, err := gzip.NewReader(packed)
	if err == nil {
		_, err = io.Copy(to, content)
	}
	if err != nil {
		return fmt.Errorf("reading snapshot %s: %w", name, err)
	}
	return nil
}

const (
	latest = "latest"
	// comingUp is how long a new cluster may take to its first snapshot.
	comingUp = time.Hour
)

func noRestoreSource(namespace string) error {
	return usagef("say what to rebuild the etcd of a cluster that exists from: --from-member keeps what a surviving member has, and "+
		"--snapshot NAME or --snapshot latest goes back to one of `muster get snapshots -n %s`. Whatever else was written is lost", namespace)
}

// clusterRestore is `muster restore --cluster`.
type clusterRestore struct {
	change
	cluster string
	request api.RestoreRequest
}

func (o *clusterRestore) addFlags(cmd *cobra.Command) {
	o.timeout = rolloutTimeout
	o.change.addFlags(cmd)
	cmd.Flags().StringVar(&o.cluster, "cluster", "", "bring back this deleted cluster, or rebuild its etcd, in place of the site's store")
	cmd.Flags().StringVar(&o.request.Snapshot, "snapshot", "", "with --cluster: the Snapshot to go back to, or latest")
	cmd.Flags().StringVar(&o.request.Member, "from-member", "", "with --cluster: keep the data of a surviving member; --from-member=HOST names it")
	cmd.Flags().Lookup("from-member").NoOptDefVal = api.RestoreBestMember
}

func (o *clusterRestore) run(cmd *cobra.Command, env *environment, args []string) error {
	switch {
	case len(args) > 0:
		return usagef("--cluster takes no file; name a Snapshot with --snapshot, or a host with --from-member=%s", args[0])
	case o.request.Snapshot != "" && o.request.Member != "":
		return usagef("give either --snapshot or --from-member")
	}
	ctx := cmd.Context()
	return o.change.run(cmd, env, "restoring", func(manager *client.Client, namespace string) (metav1.Object, error) {
		cluster, err := manager.Clusters(namespace).Get(ctx, o.cluster, metav1.GetOptions{})
		unnamed := o.request == api.RestoreRequest{}
		switch {
		case o.request.Member == "" && (apierrors.IsNotFound(err) || err == nil && cluster.DeletionTimestamp != nil):
			return o.bringBack(ctx, env, manager, namespace)
		case err != nil:
			return nil, err
		case unnamed && cluster.Annotations[api.AnnotationRestoredFrom] != "":
			return o.bringBack(ctx, env, manager, namespace)
		case unnamed:
			return nil, noRestoreSource(namespace)
		case o.request.Snapshot == latest:
			if o.request.Snapshot, err = latestSnapshot(ctx, env, manager, cluster); err != nil {
				return nil, err
			}
		}
		return cluster, manager.RestoreCluster(ctx, namespace, o.cluster, o.request)
	})
}

// bringBack undoes a deletion, once that has finished.
func (o *clusterRestore) bringBack(ctx context.Context, env *environment, manager *client.Client, namespace string) (*api.Cluster, error) {
	clusters := manager.Clusters(namespace)
	err := awaitCluster(ctx, env, o.timeout, "the deletion of "+o.cluster, func(ctx context.Context) (string, error) {
		cluster, err := clusters.Get(ctx, o.cluster, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && cluster.DeletionTimestamp == nil {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return "waiting for the deletion to finish: " + cluster.Blocker().Message, nil
	})
	if err != nil {
		return nil, err
	}
	if o.request.Snapshot == latest {
		o.request.Snapshot = ""
	}
	result, err := manager.RestoreDeletedCluster(ctx, namespace, o.cluster, o.request.Snapshot)
	if err != nil {
		return nil, err
	}
	for _, note := range result.Notes {
		fmt.Fprintf(env.ErrOut, "cluster %s: %s\n", o.cluster, progress.Clean(note))
	}
	return clusters.Get(ctx, o.cluster, metav1.GetOptions{})
}

// snapshotsNamed returns the Snapshots of every cluster that has had a name, oldest first.
func snapshotsNamed(ctx context.Context, manager *client.Client, namespace, cluster string) ([]api.Snapshot, error) {
	list, err := manager.Snapshots(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.cluster=" + cluster})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b api.Snapshot) int { return a.Compare(&b) })
	return list.Items, nil
}

func latestSnapshot(ctx context.Context, env *environment, manager *client.Client, cluster *api.Cluster) (string, error) {
	snapshots, err := snapshotsNamed(ctx, manager, cluster.Namespace, cluster.Name)
	if err != nil {
		return "", err
	}
	chosen, err := chooseLatest(cluster, snapshots)
	if err == nil {
		fmt.Fprintf(env.ErrOut, "going back to snapshot %s, of %s\n", chosen.Name, chosen.CreationTimestamp.UTC().Format(time.RFC3339))
	}
	return chosen.Name, err
}

// chooseLatest also finds the snapshots of an earlier cluster of the name, and refuses to guess which cluster is meant.
func chooseLatest(cluster *api.Cluster, snapshots []api.Snapshot) (api.Snapshot, error) {
	if len(snapshots) == 0 {
		return api.Snapshot{}, fmt.Errorf("no snapshot was taken of a cluster %q; `muster get snapshots -n %s` lists those of others", cluster.Name, cluster.Namespace)
	}
	isOwn := func(s api.Snapshot) bool { return s.Status.ClusterUID == string(cluster.UID) }
	newest := snapshots[len(snapshots)-1]
	if isOwn(newest) && cluster.Annotations[api.AnnotationRestoredFrom] != "" {
		return newest, nil
	}
	// A cluster that was applied again to be restored into takes a snapshot of its empty self as it comes up.
	isEarly := newest.Status.Cause == api.SnapshotScheduled && newest.CreationTimestamp.Sub(cluster.CreationTimestamp.Time) < comingUp
	if first := slices.IndexFunc(snapshots, isOwn); first > 0 && first == len(snapshots)-1 && isEarly {
		snapshots, newest = snapshots[:first], snapshots[first-1]
	}
	if slices.ContainsFunc(snapshots, func(s api.Snapshot) bool { return s.Status.ClusterUID != newest.Status.ClusterUID }) {
		return api.Snapshot{}, fmt.Errorf("several clusters have had the name %q, and the latest snapshot may be of the wrong one. "+
			"Name one of `muster get snapshots -n %s`", cluster.Name, cluster.Namespace)
	}
	return newest, nil
}
