package rekey_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct{ *managertest.Site }

func newSite(t *testing.T) site {
	t.Parallel()
	return site{managertest.NewSite(t)}
}

func fileOf(m *managertest.Manager) string { return filepath.Join(m.Dir, manager.KeyFileName) }

func keysOf(m *managertest.Manager) keyring.Ring { return must(keyring.Read(fileOf(m))) }

func options(keys keyring.Ring) store.Options { return store.Options{Kinds: record.Kinds(), Key: keys} }

// addManager returns once the store will remember the manager.
func (s site) addManager(name string) *managertest.Manager {
	m := s.AddManager(name)
	s.Eventually(name+" is known", func() error {
		if record.KeyHolders.Get(s.Records(), name) == nil {
			return fmt.Errorf("it has no KeyHolder")
		}
		return nil
	})
	return m
}

func (s site) writeSecret(through *managertest.Manager, name string) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": name}}
	_, err := through.Secrets(metav1.NamespaceDefault).Create(s.T.Context(), secret, metav1.CreateOptions{})
	return err
}

func (s site) rotate(without ...string) api.EncryptionKeyStatus {
	s.T.Helper()
	status, err := s.RotateEncryptionKey(s.T.Context(), api.EncryptionKeyRequest{Without: without})
	s.Must(err)
	return status
}

func (s site) wantRefusal(words string, without ...string) {
	s.T.Helper()
	if _, err := s.RotateEncryptionKey(s.T.Context(), api.EncryptionKeyRequest{Without: without}); err == nil || !strings.Contains(err.Error(), words) {
		s.T.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func (s site) awaitWaiting(words string) (status api.EncryptionKeyStatus) {
	s.T.Helper()
	s.Eventually("the replacement waits for "+words, func() (err error) {
		if status, err = s.EncryptionKey(s.T.Context()); err == nil && !strings.Contains(strings.Join(status.Waiting, "\n"), words) {
			err = fmt.Errorf("its status is %+v", status)
		}
		return err
	})
	return status
}

// awaitDone also checks that the store opens with the new key, and with none of the others.
func (s site) awaitDone() (status api.EncryptionKeyStatus) {
	s.T.Helper()
	s.Eventually("the key is replaced", func() (err error) {
		if status, err = s.EncryptionKey(s.T.Context()); err == nil && status.Replacing {
			err = fmt.Errorf("its status is %+v", status)
		}
		return err
	})
	s.wantStoreUnder(status.Key)
	return status
}

func (s site) wantStoreUnder(id string) {
	s.T.Helper()
	image := must(store.Export(s.T.Context(), s.Backend.Client()))
	keys := keysOf(s.First)
	if keys.Find(id) == nil {
		s.T.Fatalf("the key file has %v, and not %s", keys.IDs(), id)
	}
	for _, key := range keys.Keys() {
		if _, err := image.Open(options(key)); (err == nil) != (key.ID() == id) {
			s.T.Fatalf("the key in use is %s, and opening the store with %s gives: %v", id, key.ID(), err)
		}
	}
}
