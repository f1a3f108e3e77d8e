package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/check"
	"github.com/muster/muster/internal/manager/record"
)

func newBackup(env *environment) *cobra.Command {
	var cluster string
	var disk diskSource
	cmd := &cobra.Command{
		Use: "backup (FILE | --cluster CLUSTER [FILE])", Short: "Back up the site's store, or take a snapshot of a cluster's etcd", Args: cobra.MaximumNArgs(1),
		Long: "Write all of the site's records, as of one instant, to FILE, or with - to standard output. The managers keep working.\n" +
			"Secrets and keys stay encrypted. The encryption key and the release files are not in it.\n\n" +
			"With --data-dir, read them from the disk of a stopped manager of the embedded store. That needs no majority: to carry on after\n" +
			"losing the other managers, back up the survivor, move its etcd directory away, and run \"muster restore\" on it.\n\n" +
			"With --cluster, take a snapshot of that cluster's etcd. The managers keep it, and FILE gets a copy.",
		Example: "  muster backup site.backup\n  muster backup survivor.backup --data-dir /var/lib/muster/server\n  muster backup --cluster shop",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch path := strings.Join(args, ""); {
			case disk != diskSource{} && (cluster != "" || disk.dataDir == ""):
				return usagef("--encryption-key-file goes with --data-dir, and neither with --cluster")
			case cluster != "":
				return backUpCluster(cmd.Context(), env, cluster, path)
			case path == "":
				return usagef("name a file for the site's backup, or a cluster with --cluster")
			case disk.dataDir != "":
				return backUpSite(cmd.Context(), env, path, disk.open)
			default:
				return backUpSite(cmd.Context(), env, path, func(ctx context.Context) (io.ReadCloser, error) {
					site, err := env.client()
					if err != nil {
						return nil, err
					}
					return site.Backup(ctx)
				})
			}
		},
	}
	cmd.Flags().StringVar(&cluster, "cluster", "", "take a snapshot of this cluster's etcd")
	cmd.Flags().StringVar(&disk.dataDir, "data-dir", "", "read the embedded store in this directory of a stopped manager")
	cmd.Flags().StringVar(&disk.keyFile, "encryption-key-file", "", "for --data-dir, the site's encryption key (default: encryption.key there)")
	cmd.AddCommand(newBackupVerify(env))
	return cmd
}

func backUpSite(ctx context.Context, env *environment, path string, open func(context.Context) (io.ReadCloser, error)) error {
	if info, err := os.Stat(path); err == nil && path != "-" && !isReplaceable(path, info) {
		return fmt.Errorf("%s exists and is no backup; choose another name", path)
	}
	stream, err := open(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	var file bytes.Buffer
	taken, err := backup.Read(io.TeeReader(stream, &file))
	if err != nil {
		return fmt.Errorf("the backup did not arrive whole, and nothing was written: %w", err)
	}
	if path == "-" {
		_, err = file.WriteTo(env.Out)
	} else {
		err = durable.Write(path, file.Bytes(), 0o600)
	}
	if err != nil {
		return fmt.Errorf("writing the backup to %s: %w", path, err)
	}
	fmt.Fprint(env.ErrOut, describeBackup(taken))
	return nil
}

func isReplaceable(path string, info os.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = backup.Read(io.LimitReader(file, 100))
	return info.Size() == 0 || !errors.Is(err, backup.ErrNotABackup)
}

func newBackupVerify(env *environment) *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use: "verify FILE", Short: "Check a backup of the site's store, and say what else a restore needs", Args: cobra.ExactArgs(1),
		Long: "Check a backup's format and checksum. With the encryption key, also check its seal, decode every record,\n" +
			"and verify that nothing has two owners. It needs no manager.",
		Example: "  muster backup verify site.backup --encryption-key-file encryption.key",
		RunE: func(_ *cobra.Command, args []string) error {
			saved, err := readBackup(env, args[0])
			if err != nil {
				return err
			}
			verdict := "ok: the file is whole. Give --encryption-key-file to check the key and the records too"
			if keyFile != "" {
				if err := checkRecords(saved, keyFile); err != nil {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				verdict = "ok: the file is whole, the key opens it, and nothing in it has two owners"
			}
			_, err = fmt.Fprintln(env.Out, describeBackup(saved)+verdict)
			return err
		},
	}
	cmd.Flags().StringVar(&keyFile, "encryption-key-file", "", "the site's encryption key")
	return cmd
}

func checkRecords(saved *backup.Backup, keyFile string) error {
	key, err := manager.ReadKey(keyFile)
	if err != nil {
		return err
	}
	view, err := saved.Open(key)
	if err != nil {
		return err
	}
	if conflicts := check.Store(view).Conflicts; len(conflicts) > 0 {
		return fmt.Errorf("it can be restored, but its records conflict: %s", strings.Join(conflicts, "; "))
	}
	return nil
}

func readBackup(env *environment, path string) (*backup.Backup, error) {
	from := env.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	saved, err := backup.Read(from)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

func describeBackup(b *backup.Backup) string {
	needs := "the encryption key " + b.Key + " (encryption.key in a manager's data directory)"
	if len(b.Releases) > 0 {
		needs += "\n        the files of Release " + strings.Join(b.Releases, ", ")
	}
	if images := b.Names(record.Images.Kind); len(images) > 0 {
		needs += "\n        the files of Image " + strings.Join(images, ", ")
	}
	return fmt.Sprintf("Taken:  %s, by Muster %s\nHolds:  records %d, hosts %d, clusters %d\nNeeds:  %s\n", b.Taken.Format(time.RFC3339), b.Muster,
		len(b.Image.Records), len(b.Names(record.Hosts.Kind)), len(b.Names(record.Clusters.Kind)), needs)
}
