package offsite_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/backup/offsite/s3test"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/backups"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var key = bytes.Repeat([]byte{7}, store.KeySize)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a leader's store and disk, without its loops.
type site struct {
	*backups.Copier
	t       *testing.T
	backend *memkv.Backend
	spec    api.SiteBackup
	login   offsite.Login
	// clock is when the last backup was taken.
	clock time.Time
}

type noQueue struct{}

func (noQueue) Add(string)                     {}
func (noQueue) AddAfter(string, time.Duration) {}

func newSite(t *testing.T, spec api.SiteBackup, login offsite.Login) *site {
	dir := t.TempDir()
	s := &site{t: t, backend: memkv.New(), spec: spec, login: login, clock: time.Now().Add(-100 * time.Hour).Truncate(time.Hour)}
	s.Copier = &backups.Copier{Log: slog.New(slog.DiscardHandler), Sender: &offsite.Sender{
		Store:   must(store.Open(t.Context(), s.backend, store.Options{Kinds: record.Kinds(), Key: key})),
		Backups: backup.Dir(filepath.Join(dir, "backups")), Files: blob.Dir(filepath.Join(dir, "files")),
		Obtain: func(context.Context, string) error { return nil }},
	}
	t.Cleanup(s.Store.Close)
	s.write(record.Sites.Kind, &record.Site{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Authority: pki.NewAuthority("muster", time.Now())})
	s.configure()
	return s
}

func (s *site) write(kind *store.Kind, object store.Object) {
	must(0, s.Store.Update(s.t.Context(), func(tx *store.Tx) error {
		_, err := tx.Put(kind, object)
		return err
	}))
}

func (s *site) configure() {
	if s.login.AccessKey != "" {
		s.spec.Credentials = &api.SecretRef{Namespace: "ops", Name: "s3"}
		s.write(record.Secrets.Kind, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "s3"}, Data: map[string][]byte{
			offsite.AccessKeyName: []byte(s.login.AccessKey + "\n"), offsite.SecretKeyName: []byte(s.login.SecretKey), "ca.crt": s.login.Authority,
		}})
	}
	s.write(record.SiteConfigs.Kind, &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: api.SiteConfigSpec{Backup: s.spec}})
}

func (s *site) addSnapshot(name string) (digest string) {
	content := "the rows of " + name
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	must(0, s.Files.Put(digest, strings.NewReader(content)))
	s.write(record.Snapshots.Kind, &api.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: api.SnapshotStatus{Digest: digest}})
	return digest
}

func (s *site) deleteSnapshot(name string) {
	must(0, s.Store.Update(s.t.Context(), func(tx *store.Tx) error {
		record.DeleteSnapshot(tx, "shop/"+name)
		return nil
	}))
}

func (s *site) series() backup.Series { return backup.SeriesOf(s.Store.Snapshot()) }

// take takes a backup so long after the last one.
func (s *site) take(after time.Duration, scheduled bool) backup.Entry {
	s.clock = s.clock.Add(after)
	entry := backup.Entry{Taken: s.clock.UTC(), Scheduled: scheduled, Revision: s.Store.Snapshot().Revision(), Series: s.series()}
	must(0, os.MkdirAll(string(s.Backups), 0o700))
	must(0, os.WriteFile(s.Backups.Path(entry), must(backup.Take(s.t.Context(), s.backend, key)), 0o600))
	return entry
}

// backUp also has it copied, unless a loop would hold that.
func (s *site) backUp(after time.Duration, scheduled bool) backup.Entry {
	entry := s.take(after, scheduled)
	if !s.Declare().Held(s.Store.Snapshot(), backups.CopyKey) {
		must(0, s.Reconcile(s.t.Context(), backups.CopyKey, noQueue{}))
	}
	return entry
}

func (s *site) wantCondition(reason string, words ...string) string {
	s.t.Helper()
	must(0, s.Reconcile(s.t.Context(), backups.StatusKey, noQueue{}))
	c := meta.FindStatusCondition(backup.Status(s.Store.Snapshot()).Conditions, api.SiteCopiedOffSite)
	if c.Reason != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(c.Message, word) }) {
		s.t.Fatalf("want %s and %q in %+v", reason, words, c)
	}
	return c.Message
}

func (s *site) destination() *offsite.Destination { return must(offsite.Open(s.spec, s.login, key)) }

func (s *site) wantThere(series backup.Series, want backup.Entries, files ...string) {
	s.t.Helper()
	got, digests := must(s.destination().BackupsOf(s.t.Context(), series)), must(s.destination().DigestsOf(s.t.Context(), series))
	if slices.Sort(files); !slices.Equal(got, want) || !slices.Equal(slices.Sorted(maps.Keys(digests)), files) {
		s.t.Fatalf("the destination has\n%v\n%v\nwant\n%v\n%v", got, digests, want, files)
	}
}

func keepsWhatKeptBackupsName(t *testing.T, spec api.SiteBackup, login offsite.Login) {
	spec.Keep = 2
	other := newSite(t, spec, login)
	foreignFile := other.addSnapshot("foreign")
	foreign := other.backUp(0, true)

	s := newSite(t, spec, login)
	one := s.addSnapshot("one")
	first := s.backUp(time.Hour, true)
	s.deleteSnapshot("one")
	two := s.addSnapshot("two")
	kept := backup.Entries{first, s.backUp(time.Hour, true)}
	for i := range 10 {
		if extra := s.backUp(time.Minute, false); i >= 2 {
			kept = append(kept, extra)
		}
	}
	s.wantThere(s.series(), kept, one, two)

	t.Log("a new leader's backup of the same interval pushes nothing out")
	s.backUp(time.Minute, true)
	s.wantThere(s.series(), kept, one, two)
	kept = append(kept[1:], s.backUp(time.Hour, true))
	s.wantThere(s.series(), kept, two)

	t.Log("a restored site sends nothing while it is frozen, and then prunes only its own")
	before, restore := s.series(), &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Epoch: 1, Frozen: true}
	s.write(record.Restores.Kind, restore)
	s.deleteSnapshot("two")
	s.backUp(time.Hour, true)
	s.wantThere(s.series(), nil)
	s.wantCondition(api.ReasonFrozen)
	restore.Frozen = false
	s.write(record.Restores.Kind, restore)
	s.backUp(time.Hour, true)
	s.wantThere(s.series(), backup.Entries{s.backUp(time.Hour, true), s.backUp(time.Hour, true)})
	s.wantThere(before, kept, two)
	s.wantThere(other.series(), backup.Entries{foreign}, foreignFile)

	blank := blob.Dir(t.TempDir())
	saved := must(s.destination().Fetch(t.Context(), kept.Newest()))
	if err := errors.Join(saved.CheckKey(key), s.destination().FetchFile(t.Context(), before, two, blank, nil), blank.Verify(two)); err != nil {
		t.Error(err)
	}
	if err := s.destination().FetchFile(t.Context(), before, one, blank, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("fetching a file that was pruned: %v", err)
	}
	if all := must(s.destination().Backups(t.Context())); len(all) != len(kept)+3 {
		t.Errorf("the destination lists %v", all)
	}
}

func inDirectory(t *testing.T) api.SiteBackup {
	return api.SiteBackup{To: "file://" + filepath.Join(t.TempDir(), "my backups")}
}

func TestADirectoryKeepsWhatKeptBackupsName(t *testing.T) {
	keepsWhatKeptBackupsName(t, inDirectory(t), offsite.Login{})
}

func TestAPanicInACopyIsReportedAndTheCopyIsMadeLater(t *testing.T) {
	s := newSite(t, inDirectory(t), offsite.Login{})
	var mended atomic.Bool
	s.Obtain = func(context.Context, string) error {
		if !mended.Load() {
			panic("a bad file")
		}
		return nil
	}
	file := s.addSnapshot("one")
	taken := s.take(0, true)
	defer testenv.Background(controller.NewGroup(s.Store, s.Log, controller.NewLoop(s.Copier, controller.Everything{})).Run)()

	testenv.Until(t, "the condition tells of the panic", func() bool {
		c := meta.FindStatusCondition(backup.Status(s.Store.Snapshot()).Conditions, api.SiteCopiedOffSite)
		return c != nil && c.Reason == api.ReasonCopyFailed && strings.Contains(c.Message, "a bad file")
	})
	mended.Store(true)
	testenv.Until(t, "the copy is made", func() bool { return backup.Status(s.Store.Snapshot()).LastCopy != nil })
	s.wantThere(s.series(), backup.Entries{taken}, file)
}

// atEnd is an empty reader that calls itself.
type atEnd func()

func (call atEnd) Read([]byte) (int, error) {
	call()
	return 0, io.EOF
}

func TestS3(t *testing.T) {
	server := s3test.Start(t, netip.MustParseAddr("127.0.0.1"))
	login := offsite.Login{AccessKey: s3test.AccessKey, SecretKey: s3test.SecretKey, Authority: []byte(server.Authority)}
	at := func(path string) api.SiteBackup { return api.SiteBackup{To: "s3://" + path, Endpoint: server.Endpoint} }

	t.Run("keeps what kept backups name", func(t *testing.T) { keepsWhatKeptBackupsName(t, at("backups/a/b/"), login) })
	t.Run("takes a bucket without a prefix", func(t *testing.T) {
		s := newSite(t, at("backups"), login)
		if taken := s.backUp(0, true); !slices.Equal(must(s.destination().Backups(t.Context())), backup.Entries{taken}) {
			t.Error("the backup is not listed")
		}
	})
	t.Run("says what is wrong, and never the login", func(t *testing.T) {
		for words, spoil := range map[string]func(*site){
			"check the credentials": func(s *site) { s.login.SecretKey = "mistyped" },
			`no bucket "mistyped"`:  func(s *site) { s.spec.To = "s3://mistyped" },
			"as ca.crt":             func(s *site) { s.login.Authority = nil },
			offsite.SecretKeyName:   func(s *site) { s.login.SecretKey = "" },
		} {
			s := newSite(t, at("backups/errors"), login)
			spoil(s)
			s.configure()
			s.backUp(0, true)
			if said := s.wantCondition(api.ReasonCopyFailed, words); strings.Contains(said, s3test.AccessKey) || strings.Contains(said, s3test.SecretKey) {
				t.Errorf("the login is in: %s", said)
			}
		}
	})
	t.Run("streams", func(t *testing.T) {
		const size = 6 * offsite.PartSize
		to := must(offsite.Open(at("backups/large"), login, key))
		sent, received := sha256.New(), sha256.New()
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before, grown := heap(), int64(0)
		measure := atEnd(func() { grown = max(grown, heap()-before) })
		must(0, offsite.Send(to, t.Context(), "large", io.MultiReader(io.TeeReader(io.LimitReader(rand.Reader, size), sent), measure)))
		must(0, offsite.Receive(to, t.Context(), "large", func(plain io.Reader) error {
			_, err := io.Copy(received, io.MultiReader(io.LimitReader(plain, size-1), measure, plain))
			return err
		}))
		t.Logf("%d MiB there and back held %d MiB of memory", size>>20, grown>>20)
		if grown > 2*offsite.PartSize || !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
			t.Errorf("that is too much, or %x is not %x", sent.Sum(nil), received.Sum(nil))
		}
		broken := io.MultiReader(io.LimitReader(rand.Reader, offsite.PartSize+1000), iotest.ErrReader(blob.ErrMismatch))
		if err := offsite.Send(to, t.Context(), "broken", broken); !errors.Is(err, blob.ErrMismatch) || slices.Contains(must(offsite.Objects(to, t.Context(), "")), "broken") {
			t.Errorf("a source that failed midway gave %v, and the objects %v", err, must(offsite.Objects(to, t.Context(), "")))
		}
	})
}

func TestNothingAtTheDestinationCanBeReadOrAltered(t *testing.T) {
	s := newSite(t, inDirectory(t), offsite.Login{})
	one, two := s.addSnapshot("one"), s.addSnapshot("two")
	entry := s.backUp(0, true)
	pathOf := func(name string) string { return filepath.Join(s.spec.Directory(), name+offsite.Suffix) }
	for name, plain := range map[string]string{offsite.BackupName(entry): "muster-backup 1", offsite.FileName(entry.Series, one): "the rows"} {
		if bytes.Contains(must(os.ReadFile(pathOf(name))), []byte(plain)) {
			t.Errorf("%s holds %q", name, plain)
		}
	}
	_, err := must(offsite.Open(s.spec, offsite.Login{}, make([]byte, store.KeySize))).Fetch(t.Context(), entry)
	if wrong, ok := errors.AsType[backup.WrongKeyError](err); !ok || wrong.Needs != keyring.Ring(key).ID() {
		t.Errorf("with another key: %v", err)
	}

	whole := must(os.ReadFile(pathOf(offsite.FileName(entry.Series, one))))
	versions := [][]byte{must(os.ReadFile(pathOf(offsite.FileName(entry.Series, two)))), append(slices.Clone(whole), '\n')}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 4
		versions = append(versions, flipped, whole[:i])
	}
	into := blob.Dir(t.TempDir())
	for _, version := range versions {
		must(0, os.WriteFile(pathOf(offsite.FileName(entry.Series, one)), version, 0o600))
		if err := s.destination().FetchFile(t.Context(), entry.Series, one, into, nil); !errors.Is(err, offsite.ErrDamaged) || into.Has(one) {
			t.Fatalf("%q gave %v", version, err)
		}
	}
}

func TestNothingIsPrunedWhileAFileFailsToArrive(t *testing.T) {
	spec := inDirectory(t)
	spec.Keep = 1
	s := newSite(t, spec, offsite.Login{})
	old := s.addSnapshot("old")
	first := s.backUp(0, true)
	s.deleteSnapshot("old")
	young := s.addSnapshot("young")
	local := must(s.Files.Path(young))
	must(0, errors.Join(os.Rename(local, local+".aside"), os.Mkdir(local, 0o700)))
	second := s.backUp(time.Hour, true)
	s.wantCondition(api.ReasonCopyFailed, "Snapshot shop/young")
	s.wantThere(s.series(), backup.Entries{first, second}, old)

	t.Log("a file that has rotted is not sent, and is named")
	must(0, errors.Join(os.Remove(local), os.WriteFile(local, []byte("rot"), 0o600), s.Reconcile(t.Context(), backups.CopyKey, noQueue{})))
	s.wantCondition(api.ReasonFilesMissing, "Snapshot shop/young")
	s.wantThere(s.series(), backup.Entries{first, second}, old)

	must(0, errors.Join(os.Rename(local+".aside", local), s.Reconcile(t.Context(), backups.CopyKey, noQueue{})))
	s.wantThere(s.series(), backup.Entries{second}, young)
	s.wantCondition(api.ReasonCopyOverdue, second.Taken.Format(time.RFC3339))
	s.backUp(time.Since(s.clock).Truncate(time.Second), true)
	s.wantCondition(api.ReasonReady)
}

func TestADestinationThatIsNoCopyIsRefused(t *testing.T) {
	s := newSite(t, api.SiteBackup{To: "file://" + filepath.Join(t.TempDir(), "unmounted", "muster")}, offsite.Login{})
	s.backUp(0, true)
	s.wantCondition(api.ReasonCopyFailed, "mount or make it")
	s.spec.To = "file://" + string(s.Files)
	s.configure()
	s.backUp(time.Hour, true)
	s.wantCondition(api.ReasonCopyFailed, "inside the manager's data directory")
}
