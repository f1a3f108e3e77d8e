package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

type restoreOptions struct {
	dataDir string
	store   storeOptions
	source  backupSource
}

func newRestore(env *environment) *cobra.Command {
	var o restoreOptions
	var tenant clusterRestore
	cmd := &cobra.Command{
		Use: "restore (FILE | PLACE | --cluster CLUSTER)", Args: cobra.MaximumNArgs(1),
		Short: "Restore the site's store from a backup, bring back a deleted cluster, or rebuild a cluster's etcd",
		Long: "Write a backup into an empty store of any kind. Stop every manager first, run this with the flags or variables of \"muster server\",\n" +
			"and then start a manager. The site is frozen until \"muster restore resume\".\n\n" +
			"PLACE is the SiteConfig's spec.backup.to, or a manager's directory of backups; the newest backup there is taken. From the former,\n" +
			"snapshots, Releases' and Images' files and the encryption key also go into --data-dir, so a blank machine needs nothing else.\n" +
			"For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.\n\n" +
			"With --cluster, bring back a deleted cluster from its newest snapshot, with its spec, Apps and Secrets. If the cluster exists, give up\n" +
			"its etcd and rebuild it from --snapshot or --from-member. Whatever else was written is lost.",
		Example: "  muster restore s3://backups/muster --s3-endpoint https://s3.example.com --encryption-key-file encryption.key\n" +
			"  muster restore /var/lib/muster/server/backups --list\n" +
			"  muster restore site.backup --store consul://consul.example.com/muster --encryption-key-file encryption.key\n" +
			"  muster restore --cluster shop --wait\n" +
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
	cmd.Flags().StringVar(&o.dataDir, "data-dir", "/var/lib/muster/server", "the manager's directory, for the embedded store, the encryption key and fetched files")
	o.store.addStoreFlags(cmd.Flags())
	o.source.addFlags(cmd.Flags())
	cmd.AddCommand(newRestoreReview(env), newRestoreResume(env), newRestoreAccept(env))
	return cmd
}

// restoreSite reads and checks the whole backup before it makes anything.
func (o *restoreOptions) restoreSite(ctx context.Context, env *environment, from string) error {
	remote, err := o.store.check()
	if err != nil {
		return usageError{err}
	}
	keyFile := cmp.Or(o.store.keyFile, filepath.Join(o.dataDir, manager.KeyFileName))
	key, noKey := manager.ReadKey(keyFile)
	var saved *backup.Backup
	var entry backup.Entry
	if isPlace(from) {
		if err := o.source.open(ctx, from, key); err != nil {
			return err
		}
		if o.source.list {
			return o.source.print(env.Out)
		}
		if noKey != nil {
			return fmt.Errorf("%w. Put the site's key there, or name it with --encryption-key-file", noKey)
		}
		entry, saved, err = o.source.choose(ctx, env, key)
	} else if o.source.list || o.source.name != "" {
		return usagef("--list and --backup are for a directory or a destination, and %s is neither", from)
	} else if saved, err = readBackup(env, from); err == nil && noKey != nil {
		err = fmt.Errorf("%w. The backup needs the key %s: put it there, or name it with --encryption-key-file", noKey, saved.Key)
	}
	if err != nil {
		return err
	}
	image, err := saved.NextEpoch(key, time.Now())
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	if entry.Revision != 0 {
		fmt.Fprintf(env.ErrOut, "Backup: %s\n", entry.Name())
	}
	r := &siteRestore{restoreOptions: o, env: env, key: key, keyFile: keyFile, entry: entry, image: image}
	if err := r.run(ctx, remote); err != nil {
		return err
	}
	described := describeBackup(saved)
	if o.source.remote != nil {
		described, _, _ = strings.Cut(described, "Needs:")
	}
	if inUse, _ := image.Keys(store.Options{Kinds: record.Kinds(), Key: key}); inUse.ID() != saved.Key {
		described += fmt.Sprintf("The backup is under the earlier encryption key %s. The restored store is under %s, the newest in %s.\n", saved.Key, inUse.ID(), r.keyFile)
	}
	fmt.Fprint(env.ErrOut, described)
	_, err = fmt.Fprintf(env.Out, "restored, and frozen. Start a manager on this store with the key in %s, then run `muster restore review`\n"+
		"with the admin.kubeconfig that it writes. Earlier administrators' and Envoys' certificates no longer work.\n", r.keyFile)
	return err
}

// siteRestore writes one backup to a store and a data directory. The store comes last: until it is whole, no manager has a site to start on.
type siteRestore struct {
	*restoreOptions
	env     *environment
	key     keyring.Ring
	keyFile string
	entry   backup.Entry
	image   store.Image

	dir *manager.DataDir
	// made are the files and directories that a failure takes away again, each before what it holds.
	made []string
}

func (r *siteRestore) run(ctx context.Context, remote kv.Remote) (err error) {
	if r.store.url == "" || r.source.remote != nil {
		r.willMake(r.dataDir)
		if r.dir, err = manager.OpenDataDir(r.dataDir); err != nil {
			return err
		}
		defer r.dir.Close()
	}
	if r.store.url == "" {
		err = r.intoEmbedded(ctx)
	} else {
		err = r.intoRemote(ctx, remote)
	}
	if err != nil {
		for _, path := range slices.Backward(r.made) {
			_ = os.Remove(path)
		}
	}
	return err
}

// willMake reports whether a path is absent, and if so notes it for removal after a failure.
func (r *siteRestore) willMake(path string) bool {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.made = append(r.made, path)
	}
	return errors.Is(err, fs.ErrNotExist)
}

// furnish copies a destination's snapshots and release files into the data directory, and puts the encryption key there.
func (r *siteRestore) furnish(ctx context.Context) error {
	if r.source.remote == nil {
		return nil
	}
	view, err := r.image.Open(store.Options{Kinds: record.Kinds(), Key: r.key})
	if err != nil {
		return err
	}
	files := filepath.Join(r.dataDir, "files")
	r.willMake(files)
	added, err := r.source.fetchFiles(ctx, r.env.ErrOut, r.entry, view, blob.Dir(files))
	if r.made = append(r.made, added...); err != nil || !r.willMake(r.dir.KeyFile) {
		return err
	}
	r.keyFile = r.dir.KeyFile
	return r.dir.KeepKey(r.key)
}

func (r *siteRestore) intoEmbedded(ctx context.Context) error {
	// An old member would wait for its group, so it is not even started. The new one gets its place only once it is whole.
	if _, err := os.Stat(r.dir.Etcd()); err == nil {
		return fmt.Errorf("%w; move %s away, or give another --data-dir", store.ErrNotEmpty, r.dir.Etcd())
	}
	partial := r.dir.Etcd() + ".restoring"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := r.furnish(ctx); err != nil {
		return err
	}
	member, err := etcdkv.Embed(ctx, partial)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Import(ctx, member, r.image), member.Close()); err != nil {
		return err
	}
	return durable.Rename(partial, r.dir.Etcd())
}

func (r *siteRestore) intoRemote(ctx context.Context, remote kv.Remote) error {
	backend, err := dialStore(ctx, remote, r.env.serviceLog())
	if err != nil {
		return err
	}
	defer backend.Close()
	if err := r.furnish(ctx); err != nil {
		return err
	}
	if err = store.Import(ctx, backend, r.image); errors.Is(err, store.ErrNotEmpty) {
		return fmt.Errorf("%s: %w; give --store another prefix", remote, err)
	}
	return err
}
