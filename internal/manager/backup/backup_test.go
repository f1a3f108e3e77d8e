package backup_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

var (
	key     = bytes.Repeat([]byte{7}, store.KeySize)
	options = store.Options{Kinds: record.Kinds(), Key: key}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fileOfSite(t *testing.T, hosts int) []byte {
	backend := memkv.New()
	records := must(store.Open(t.Context(), backend, options))
	defer records.Close()
	for i := range hosts {
		must(0, records.Update(t.Context(), func(tx *store.Tx) error {
			name := metav1.ObjectMeta{Name: fmt.Sprint("h", i)}
			return errors.Join(
				record.Hosts.Put(tx, &api.Host{ObjectMeta: name}), record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}}),
				record.Secrets.Put(tx, &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"password": "hunter2"}}))
		}))
	}
	return must(backup.Take(t.Context(), backend, key))
}

func wantError(t *testing.T, what string, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want %q", what, err, words)
	}
}

func open(file []byte) error {
	saved, err := backup.Read(bytes.NewReader(file))
	if err == nil {
		_, err = saved.NextEpoch(key, time.Now())
	}
	return err
}

func TestAnyDamageIsRefused(t *testing.T) {
	file := fileOfSite(t, 2)
	must(0, open(file))
	for at := range file {
		flipped := slices.Clone(file)
		flipped[at] ^= 1
		if open(flipped) == nil {
			t.Errorf("a flipped bit in byte %d of %d passed", at, len(file))
		}
		if err := open(file[:at]); err == nil || at > bytes.IndexByte(file, '\n') && !strings.Contains(err.Error(), "cut short") {
			t.Errorf("the first %d of %d bytes: %v", at, len(file), err)
		}
	}
	wantError(t, "more at the end", open(append(slices.Clone(file), 0)), "damaged")
	wantError(t, "another file", open([]byte("apiVersion: v1\n")), "not a backup")
	wantError(t, "a newer file", open([]byte("muster-backup 2 in-another-form\n")), "newer Muster")
}

func TestOnlyTheSitesKeyOpensAndMakesABackup(t *testing.T) {
	file := fileOfSite(t, 1)
	saved, other := must(backup.Read(bytes.NewReader(file))), make([]byte, store.KeySize)
	if bytes.Contains(saved.Image.Records["secrets/h0"], []byte("hunter2")) {
		t.Error("a Secret is in the open")
	}
	_, err := saved.Open(other)
	wantError(t, "another key", err, "needs the encryption key \""+keyring.Ring(key).ID())

	delete(saved.Image.Records, "hosts/h0")
	altered := must(saved.Encode(other))
	wantError(t, "a file with a new checksum", open(altered), "altered")
	copy(altered[len(altered)-sha256.Size:], file[len(file)-sha256.Size:])
	wantError(t, "a file with the old seal", open(altered), "altered")

	saved.Image.Format = store.Format + 1
	wantError(t, "newer records", open(must(saved.Encode(key))), "newer Muster")
}

func TestARestoreThatIsCutOffIsNeverLoadedAndCanBeRunAgain(t *testing.T) {
	imageOf := func(hosts int) store.Image {
		return must(must(backup.Read(bytes.NewReader(fileOfSite(t, hosts)))).NextEpoch(key, time.Now()))
	}
	large, small := imageOf(100), imageOf(50)
	for cut := 2; ; cut++ {
		backend, commits := memkv.New(), 0
		backend.SetFaults(func() memkv.Fault {
			if commits++; commits == cut {
				return memkv.LoseRequest
			}
			return memkv.None
		})
		if store.Import(t.Context(), backend, large) == nil {
			if cut < 5 {
				t.Fatalf("the restore took only %d transactions", commits)
			}
			return
		}
		_, err := store.Open(t.Context(), backend, options)
		wantError(t, "a manager on half a store", err, "run the same command again")

		must(0, store.Import(t.Context(), backend, small))
		view := must(must(store.Export(t.Context(), backend)).Open(options))
		hosts, secret := len(slices.Collect(record.Hosts.All(view))), record.Secrets.Get(view, "h49")
		if hosts != 50 || len(record.Unheard(view)) != 50 || secret.StringData["password"] != "hunter2" || !record.Frozen(view) || record.Members.Get(view, "m1") != nil {
			t.Errorf("cut off at transaction %d, the second restore left %d hosts and %+v", cut, hosts, secret)
		}
		if err := store.Import(t.Context(), backend, large); !errors.Is(err, store.ErrNotEmpty) {
			t.Errorf("a restore over a whole store: %v", err)
		}
	}
}

func TestARestoreWritesNothingWhereItCannotFinish(t *testing.T) {
	backend := memkv.New()
	huge := store.Image{Records: map[string][]byte{"hosts/a": {1}, "secrets/huge": make([]byte, backend.Limits().Bytes)}}
	wantError(t, "a record too large", store.Import(t.Context(), backend, huge), "secrets/huge")
	must(backend.Commit(t.Context(), kv.Txn{Guard: "theirs", Ops: []kv.Op{{Key: "theirs", Value: []byte("x")}}}))
	wantError(t, "another program's keys", store.Import(t.Context(), backend, store.Image{}), "not empty")
	if keys := must(backend.Keys(t.Context(), "")); len(keys) != 1 {
		t.Errorf("the store has %q", keys)
	}
}
