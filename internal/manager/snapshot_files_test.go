package manager_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/managertest"
)

func plainPathOf(m *managertest.Manager, snapshot api.Snapshot) string {
	return filepath.Join(m.Dir, "files", strings.TrimPrefix(snapshot.Status.Digest, "sha256:"))
}

// keptEncrypted fails unless a manager has the file, and only as an age file.
func keptEncrypted(m *managertest.Manager, snapshot api.Snapshot) error {
	if _, err := os.Stat(plainPathOf(m, snapshot)); err == nil {
		return fmt.Errorf("%s has %s plain", m.Name, snapshot.Name)
	}
	file, err := os.ReadFile(plainPathOf(m, snapshot) + atrest.Suffix)
	if err == nil && !bytes.HasPrefix(file, []byte("age-encryption.org/v1\n")) {
		err = fmt.Errorf("%s has %s as %.30q", m.Name, snapshot.Name, file)
	}
	return err
}

// downloadFrom checks the content too: a simulated host's snapshot is its own name.
func downloadFrom(s *managertest.Site, m *managertest.Manager, snapshot api.Snapshot) error {
	file, err := m.SnapshotFile(s.T.Context(), snapshot.Namespace, snapshot.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	content, err := io.ReadAll(unpacked)
	if err == nil && string(content) != snapshot.Name {
		err = fmt.Errorf("%s gave %q for %s", m.Name, content, snapshot.Name)
	}
	return err
}

func TestSnapshotsAreEncryptedOnEveryManagerOnceTheFormatAllows(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	second := s.NewManager("m2")
	second.Configure = func(config *manager.Config) { config.Format = 1 }
	second.Start()
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	early := takeSnapshot(s)
	for _, m := range []*managertest.Manager{s.First, second} {
		if _, err := os.Stat(plainPathOf(m, early)); err != nil {
			t.Fatalf("the last release could not read the snapshot on %s: %v", m.Name, err)
		}
	}

	second.Stop()
	second.Configure = nil
	second.Start()
	s.RaiseFormat()
	s.Eventually("the earlier snapshot is encrypted", func() error { return errors.Join(keptEncrypted(s.First, early), keptEncrypted(second, early)) })
	late := takeSnapshot(s)
	s.Must(errors.Join(keptEncrypted(s.First, late), keptEncrypted(second, late)))

	third := s.AddManager("m3")
	for _, m := range []*managertest.Manager{s.First, second, third} {
		for _, snapshot := range []api.Snapshot{early, late} {
			s.Must(errors.Join(downloadFrom(s, m, snapshot), keptEncrypted(m, snapshot)))
		}
	}
	s.Must(s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", api.RestoreRequest{Snapshot: early.Name}))
	s.AwaitReason("shop", api.ReasonReady)

	path := plainPathOf(second, late) + atrest.Suffix
	file, err := os.ReadFile(path)
	s.Must(err)
	file[len(file)-20] ^= 1
	s.Must(os.WriteFile(path, file, 0o600))
	refusedWith(t, downloadFrom(s, second, late), "damaged")
	s.Must(s.Snapshots(late.Namespace).Delete(t.Context(), late.Name, metav1.DeleteOptions{}))
	s.Eventually("the deleted snapshot's file is gone", func() error {
		if _, err := os.Stat(path); err == nil {
			return errors.New("it is there")
		}
		return nil
	})
}
