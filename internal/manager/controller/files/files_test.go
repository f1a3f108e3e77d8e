package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

func TestFilesArePrunedOnlyByTheStoreThatOwnsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		dir := blob.Dir(filepath.Join(t.TempDir(), "files"))
		digestOf := func(name string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))) }
		names := []string{"release", "image", "snapshot", "stray"}
		for _, name := range names {
			must(dir.Put(digestOf(name), strings.NewReader(name)))
			path, _ := dir.Path(digestOf(name))
			must(os.Chtimes(path, time.Time{}, time.Now()))
		}
		// serve runs a manager on the directory for a day, and a day after each change to its store.
		serve := func(authority string, epoch int, want string, changes ...func(*store.Tx) error) {
			t.Helper()
			records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
			must(err)
			defer records.Close()
			site := metav1.ObjectMeta{Name: record.SiteName}
			must(records.Update(t.Context(), func(tx *store.Tx) error {
				return errors.Join(record.Sites.Put(tx, &record.Site{ObjectMeta: site, Authority: pki.Pair{Certificate: authority}}),
					record.Restores.Put(tx, &record.Restore{ObjectMeta: site, Epoch: epoch}))
			}))
			defer testenv.Background(func(ctx context.Context) {
				controller.NewGroup(records, slog.New(slog.DiscardHandler), controller.NewLoop(&Reconciler{Store: records, Files: filestore.New(records, dir, nil)}, controller.Everything{})).Run(ctx)
			})()
			time.Sleep(24 * time.Hour)
			for _, change := range changes {
				must(records.Update(t.Context(), change))
				time.Sleep(24 * time.Hour)
			}
			if left := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !dir.Has(digestOf(name)) }); strings.Join(left, " ") != want {
				t.Fatalf("site %s in epoch %d left %v, want %s", authority, epoch, left, want)
			}
		}
		name := func(tx *store.Tx) error {
			named := metav1.ObjectMeta{Name: "x"}
			return errors.Join(
				record.Releases.Put(tx, &api.Release{ObjectMeta: named, Spec: api.ReleaseSpec{Files: []api.ReleaseFile{{Digest: digestOf("release")}}}}),
				record.Images.Put(tx, &api.Image{ObjectMeta: named, Spec: api.ImageSpec{Disk: api.ImageDisk{Digest: digestOf("image")}}}),
				record.Snapshots.Put(tx, &api.Snapshot{ObjectMeta: named, Status: api.SnapshotStatus{Digest: digestOf("snapshot")}}))
		}
		serve("a", 0, "release image snapshot stray", name)
		serve("b", 0, "release image snapshot stray")
		serve("a", 1, "release image snapshot stray")
		serve("a", 2, "stray", name, func(tx *store.Tx) error {
			record.Releases.Delete(tx, "x")
			record.Images.Delete(tx, "x")
			record.Snapshots.Delete(tx, "x")
			return nil
		})
	})
}
