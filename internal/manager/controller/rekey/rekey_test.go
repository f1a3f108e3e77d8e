package rekey_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// awaitSeal waits until a host keeps a seal that a key opens.
func (s site) awaitSeal(host *managertest.Machine, key keyring.Ring) {
	s.T.Helper()
	s.Eventually(host.Config.Name+" has a seal under "+key.ID(), func() error { return s.openSeal(host, key) })
}

func (s site) openSeal(host *managertest.Machine, key keyring.Ring) error {
	var seal protocol.Escrow
	file, err := os.ReadFile(filepath.Join(host.Config.DataDir, "escrow.json"))
	if err = errors.Join(err, json.Unmarshal(file, &seal)); err == nil {
		_, err = escrow.Open(s.Records(), key, seal.ClusterUID, seal.Sealed)
	}
	return err
}

func (s site) backUp() *backup.Backup {
	stream := must(s.Backup(s.T.Context()))
	defer stream.Close()
	return must(backup.Read(stream))
}

func TestNothingCurrentOpensWithTheOldKey(t *testing.T) {
	s := newSite(t)
	ctx, second, old := t.Context(), s.addManager("m2"), keysOf(s.First)
	place := api.SiteBackup{To: "file://" + t.TempDir()}
	host := s.AddHosts(1)["h1"]
	s.CreateCluster("shop", 1, 0)
	s.Eventually("there is a snapshot", func() error {
		for range record.Snapshots.All(s.Records()) {
			return nil
		}
		return errors.New("there is none")
	})
	must(s.SiteConfigs().Patch(ctx, api.SiteConfigName, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"backup": {"to": %q}}}`, place.To), metav1.PatchOptions{}))
	files, series := offsite.FilesOf(s.Records()), backup.SeriesOf(s.Records())
	fetchAll := func(keys keyring.Ring) (failures []error) {
		for digest := range files {
			if err := must(offsite.Open(place, offsite.Login{}, keys)).FetchFile(ctx, series, digest, blob.Dir(t.TempDir()), nil); err != nil {
				failures = append(failures, err)
			}
		}
		return failures
	}
	s.Eventually("the files are copied", func() error { return errors.Join(fetchAll(old)...) })
	s.awaitSeal(host, old)
	// Only the destination has the Release's files now, and only the log has the deleted Secret.
	for digest, owner := range files {
		if strings.HasPrefix(owner, "Release") {
			s.Must(errors.Join(atrest.Remove(blob.Dir(s.First.Dir+"/files"), digest), atrest.Remove(blob.Dir(second.Dir+"/files"), digest)))
		}
	}
	s.Must(errors.Join(s.writeSecret(s.First, "kept"), s.writeSecret(s.First, "deleted")))
	before := must(store.Export(ctx, s.Backend))
	s.Must(s.Secrets(metav1.NamespaceDefault).Delete(ctx, "deleted", metav1.DeleteOptions{}))

	written := 0
	stopWriting := testenv.Background(func(ctx context.Context) {
		for ; ctx.Err() == nil && written < 100; written++ {
			if err := s.writeSecret([]*managertest.Manager{s.First, second}[written%2], fmt.Sprint("meanwhile-", written)); err != nil {
				t.Errorf("a write failed: %v", err)
			}
		}
	})
	next := s.rotate().Next
	if again := s.rotate(); again.Next != next && again.Key != next {
		t.Errorf("a second request started another replacement: %+v", again)
	}
	status := s.awaitDone()
	stopWriting()
	keys := keysOf(s.First)
	if status.Key != next || status.Left != "" || !slices.Equal(keys.IDs(), []string{next, old.ID()}) || !bytes.Equal(keysOf(second), keys) {
		t.Fatalf("the status is %+v, and the files have %v and %v", status, keys.IDs(), keysOf(second).IDs())
	}

	view := must(must(store.Export(ctx, s.Backend)).Open(options(keys)))
	if secrets := slices.Collect(record.Secrets.All(view)); len(secrets) != written+1 {
		t.Errorf("%d of %d Secrets are left", len(secrets), written+1)
	}
	for _, entry := range must(s.Backend.List(ctx, "")) {
		for path, value := range before.Records {
			kind, _, _ := strings.Cut(path, "/")
			if slices.Contains([]string{"secrets", "sites", "authorities", "snapshotkeys"}, kind) && bytes.Contains(entry.Value, value[len(value)-32:]) {
				t.Errorf("%s still has %s under the old key", entry.Key, path)
			}
		}
	}
	for _, kind := range record.Kinds() {
		said := must(json.Marshal(slices.Collect(view.Scan(kind, "", ""))))
		if bytes.Contains(said, []byte(base64.StdEncoding.EncodeToString(keys.Newest()))) {
			t.Errorf("the new key is among the %s", kind.Name)
		}
	}
	s.Must(s.openSeal(host, keys.Newest()))
	must(s.backUp().Open(keys.Newest()))
	for _, m := range []*managertest.Manager{s.First, second} {
		dir := backup.Dir(filepath.Join(m.Dir, backup.DirName))
		must(must(backup.Read(bytes.NewReader(must(os.ReadFile(dir.Path(must(dir.List()).Newest())))))).Open(keys.Newest()))
	}
	if failures := fetchAll(keys.Newest()); len(failures) > 0 || len(fetchAll(old)) != len(files) {
		t.Errorf("the destination's files are not under the new key alone: %v", failures)
	}
	withAll := must(offsite.Open(place, offsite.Login{}, keys))
	copies := must(withAll.Backups(ctx))
	if _, err := must(offsite.Open(place, offsite.Login{}, old)).Fetch(ctx, copies.Newest()); err == nil {
		t.Error("the newest copy opens with the old key")
	}
	if first := must(withAll.Fetch(ctx, copies[0])); first.Key != old.ID() || must(first.Open(keys)) == nil {
		t.Errorf("the first copy is under %s", first.Key)
	}
}

func TestARestoreFromBeforeTheReplacementKeepsTheNewKey(t *testing.T) {
	s := newSite(t)
	hosts, old := s.AddHosts(2), keysOf(s.First)
	saved := s.backUp()
	for _, name := range []string{"off", "on"} {
		s.CreateCluster(name, 1, 0)
		s.AwaitReason(name, api.ReasonReady)
		s.awaitSeal(hosts[s.HostsOf(name)[0]], old)
	}
	off := hosts[s.HostsOf("off")[0]]
	off.StopAgent()
	s.AwaitHost(off.Config.Name, "is silent", func(host *api.Host) bool { return !managertest.IsConnected(host) })
	s.rotate()
	if status := s.awaitDone(); !strings.Contains(status.Left, "the seals on "+off.Config.Name+".") {
		t.Errorf("the status is %+v", status)
	}
	keys := keysOf(s.First)
	restore := func(with keyring.Ring) {
		s.StopManager()
		s.Backend = memkv.New()
		s.First.Backend = s.Backend
		s.Must(errors.Join(with.Write(fileOf(s.First)), store.Import(t.Context(), s.Backend, must(saved.NextEpoch(with, time.Now())))))
		s.StartManager()
	}
	awaitReview := func(words ...string) {
		t.Helper()
		s.Eventually(fmt.Sprint("the review has ", words), func() error {
			review, err := s.ReviewRestore(t.Context())
			if said := fmt.Sprint(review.Differences); slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
				return errors.Join(err, errors.New(said))
			}
			return nil
		})
	}

	t.Log("a copy of the key file that was not renewed comes to light")
	restore(old)
	awaitReview("its seal is under the encryption key \"" + keys.ID())
	s.wantRefusal("restore review")

	restore(keys)
	s.wantStoreUnder(keys.ID())
	off.Start()
	awaitReview("default/off", "default/on")
	must(s.ResumeRestore(t.Context()))
	for _, name := range []string{"off", "on"} {
		s.AwaitReason(name, api.ReasonReady)
	}
	s.awaitSeal(off, keys.Newest())
	if status := s.awaitDone(); status.Key != keys.ID() || !slices.Equal(status.Retired, []string{old.ID()}) {
		t.Errorf("the status is %+v", status)
	}

	t.Log("lines that are out of order do not revive a key that the backup knows to be retired")
	saved = s.backUp()
	restore(keys.With(old))
	s.wantStoreUnder(keys.ID())
}

func TestAStoppedManagerIsWaitedForOrLeftBehind(t *testing.T) {
	s := newSite(t)
	back, gone, old := s.addManager("m2"), s.addManager("m3"), keysOf(s.First)
	back.Stop()
	gone.Stop()
	s.rotate()
	s.awaitWaiting("--without m2")
	back.Start()
	s.wantRefusal("is running", "m2")
	s.wantRefusal("stopped are: m3", "m4")
	if status := s.awaitWaiting("--without m3"); status.Key != old.ID() {
		t.Fatalf("the key was replaced without m3: %+v", status)
	}
	s.rotate("m3")
	s.awaitDone()
	s.Must(s.writeSecret(back, "later"))

	dir := must(manager.OpenDataDir(gone.Dir))
	err := manager.Run(t.Context(), manager.Config{
		Name: "m3", Dir: dir, Backend: s.Backend.Client(), Listener: must(net.Listen("tcp", "127.0.0.1:0")), Log: slog.New(slog.DiscardHandler),
	})
	if !errors.Is(err, store.ErrWrongKey) || !strings.Contains(err.Error(), fileOf(gone)) {
		t.Errorf("the manager that was left behind ended with: %v", err)
	}
	// As a join does.
	s.Must(errors.Join(dir.KeepKey(keysOf(s.First)), dir.Close()))
	gone.Start()
}

func TestAKeyThatWentWithItsManagerGivesWayToAnother(t *testing.T) {
	s := newSite(t)
	lost := s.addManager("m2")
	s.StopManager()
	first := must(lost.RotateEncryptionKey(t.Context(), api.EncryptionKeyRequest{}))
	lost.Kill()
	s.StartManager()
	s.awaitWaiting("no running manager has it")
	s.rotate("m2")
	if status := s.awaitDone(); status.Key == first.Next || status.Key == first.Key {
		t.Errorf("it began as %+v, and ended as %+v", first, status)
	}
}

func TestManagersChangeNoKeyFileButTheirOwn(t *testing.T) {
	s := newSite(t)
	old, mounts := keysOf(s.First), map[string]string{}
	managers := []*managertest.Manager{s.NewManager("m2"), s.NewManager("m3")}
	for _, m := range managers {
		mounts[m.Name] = filepath.Join(t.TempDir(), "mounted.key")
		s.Must(os.Rename(fileOf(m), mounts[m.Name]))
		m.Configure = func(config *manager.Config) { config.Dir.KeyFile = mounts[m.Name] }
		m.Start()
	}
	s.Client = managers[0].Client
	s.wantRefusal("openssl rand")
	next := keyring.New()
	s.Must(next.With(old).Write(mounts["m2"]))
	s.wantRefusal("the last line has none")
	s.Must(next.Write(mounts["m2"]))
	s.wantRefusal("lacks the key in use")
	s.Must(old.With(next).Write(mounts["m2"]))
	s.Must(s.writeSecret(managers[0], "early"))
	s.wantStoreUnder(old.ID())

	s.rotate()
	s.awaitWaiting(mounts["m3"] + " lacks it")
	s.Must(next.Write(mounts["m3"]))
	s.awaitWaiting(mounts["m3"] + " lacks the key in use")
	s.Must(old.With(next).Write(mounts["m3"]))
	if status := s.awaitDone(); status.Key != next.ID() {
		t.Errorf("the status is %+v", status)
	}
	s.Must(next.With(old).Write(mounts["m2"]))
	s.wantRefusal("the last line has none")
}

func TestTheReplacementWaitsForFormat2(t *testing.T) {
	t.Parallel()
	s := site{managertest.NewSiteAtFormat(t, 1)}
	s.wantRefusal("needs format 2")
	saved := s.backUp()
	s.RaiseFormat()
	s.rotate()
	s.awaitDone()
	keys := keysOf(s.First)
	image := must(saved.NextEpoch(keys, time.Now()))
	if must(image.Open(options(keys.Newest()))).Format() != 1 || must(image.Keys(options(keys))).ID() != keys.ID() {
		t.Error("a backup of format 1 is not restored as it was, under the new key")
	}
}

func TestEveryManagerMayCrashAfterAnyCommit(t *testing.T) {
	t.Parallel()
	for commits := 1; commits <= 8; commits++ {
		t.Run(fmt.Sprint(commits), func(t *testing.T) {
			s := newSite(t)
			managers, old := []*managertest.Manager{s.First, s.addManager("m2")}, keysOf(s.First)
			// These take several commits to seal again.
			for i := range 80 {
				s.Must(s.writeSecret(s.First, fmt.Sprint("s", i)))
			}
			watching, crashed := context.WithCancel(t.Context())
			ready, seen, watcher := make(chan struct{}), 0, s.Backend.Client()
			go watcher.Watch(watching, "state/head", func(uint64) { //nolint:errcheck // it ends with its context
				if seen++; seen == 1 {
					close(ready)
				} else if seen == commits+1 {
					managers[0].Backend.Cut()
					managers[1].Backend.Cut()
					crashed()
				}
			})
			<-ready
			_, _ = s.RotateEncryptionKey(watching, api.EncryptionKeyRequest{})
			// The watch may skip commits, so there may be too few.
			wait.Until(func() {
				if state := record.SiteKeys.Get(s.Records(), record.SiteName); state != nil && state.Stage == "" {
					crashed()
				}
			}, 100*time.Millisecond, watching.Done())
			for _, m := range managers {
				m.Kill()
			}
			managers[1].Start()
			s.StartManager()
			if record.SiteKeys.Get(s.Records(), record.SiteName) == nil {
				s.rotate()
			}
			if status := s.awaitDone(); status.Key == old.ID() || len(slices.Collect(record.Secrets.All(s.Records()))) != 80 {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}
