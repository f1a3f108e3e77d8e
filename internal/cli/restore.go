package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/store"
)

type restoreOptions struct {
	dataDir string
	store   storeOptions
}

func newRestore(env *environment) *cobra.Command {
	var o restoreOptions
	var tenant clusterRestore
	cmd := &cobra.Command{
		Use: "restore (FILE | --cluster CLUSTER)", Short: "Restore the site's store from a backup, or rebuild a cluster's etcd", Args: cobra.MaximumNArgs(1),
		Long: "Write a backup into an empty store of any kind. Stop every manager first, run this with the flags or variables of \"muster server\",\n" +
			"and then start a manager. The site is frozen until \"muster restore resume\".\n\n" +
			"With --cluster, give up that cluster's etcd and rebuild it from a snapshot or a surviving member. Whatever else was written is lost.",
		Example: "  muster restore site.backup --data-dir /var/lib/muster/server\n" +
			"  muster restore site.backup --store consul://consul.example.com/muster --encryption-key-file encryption.key\n" +
			"  muster restore --cluster shop --from-member --wait\n" +
			"  muster restore --cluster shop --snapshot latest --wait",
		PreRunE: flagsFromVariables,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case tenant.cluster != "":
				return tenant.run(cmd, env, args)
			case len(args) == 0 || tenant.request != (api.RestoreRequest{}):
				return usagef("name the site's backup, or a cluster with --cluster")
			}
			return o.restoreSite(cmd.Context(), env, args[0])
		},
	}
	tenant.addFlags(cmd)
	cmd.Flags().StringVar(&o.dataDir, "data-dir", "/var/lib/muster/server", "the manager's directory, for the embedded store and the encryption key")
	o.store.addStoreFlags(cmd.Flags())
	cmd.AddCommand(newRestoreReview(env), newRestoreResume(env), newRestoreAccept(env))
	return cmd
}

func (o *restoreOptions) restoreSite(ctx context.Context, env *environment, path string) error {
	remote, err := o.store.check()
	if err != nil {
		return usageError{err}
	}
	saved, err := readBackup(env, path)
	if err != nil {
		return err
	}
	keyFile := cmp.Or(o.store.keyFile, filepath.Join(o.dataDir, manager.KeyFileName))
	key, err := manager.ReadKey(keyFile)
	if err != nil {
		return fmt.Errorf("%w. The backup needs the key %s: put it there, or name it with --encryption-key-file", err, saved.Key)
	}
	image, err := saved.NextEpoch(key, time.Now())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if o.store.url == "" {
		err = o.importEmbedded(ctx, image)
	} else {
		err = importRemote(ctx, env, remote, image)
	}
	if err != nil {
		return err
	}
	fmt.Fprint(env.ErrOut, describeBackup(saved))
	_, err = fmt.Fprintf(env.Out, "restored, and frozen. Start a manager on this store with the key in %s, then run `muster restore review`\n", keyFile)
	return err
}

func (o *restoreOptions) importEmbedded(ctx context.Context, image store.Image) error {
	dir, err := manager.OpenDataDir(o.dataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	// An old member would wait for its group, so it is not even started. The new one gets its place only once it is whole.
	if _, err := os.Stat(dir.Etcd()); err == nil {
		return fmt.Errorf("%w; move %s away, or give another --data-dir", store.ErrNotEmpty, dir.Etcd())
	}
	partial := dir.Etcd() + ".restoring"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	member, err := etcdkv.Embed(ctx, partial)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Import(ctx, member, image), member.Close()); err != nil {
		return err
	}
	return os.Rename(partial, dir.Etcd())
}

func importRemote(ctx context.Context, env *environment, remote kv.Remote, image store.Image) error {
	backend, err := dialStore(ctx, remote, env.serviceLog())
	if err != nil {
		return err
	}
	defer backend.Close()
	if err = store.Import(ctx, backend, image); errors.Is(err, store.ErrNotEmpty) {
		return fmt.Errorf("%s: %w; give --store another prefix", remote, err)
	}
	return err
}
