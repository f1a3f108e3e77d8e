package manager_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestAStoreThatIsEmptiedUnderItsManagersGivesNoBackupAndNoNewSite(t *testing.T) {
	s := managertest.NewSite(t)
	s.Must(errors.Join(s.Backend.DeletePrefix(t.Context(), "state/"), s.Backend.DeletePrefix(t.Context(), "site/")))
	if stream, err := s.Backup(t.Context()); err == nil {
		stream.Close()
		t.Error("the empty store was backed up")
	}

	// This is a replica on Kubernetes, whose directory is new at each start.
	dir, err := manager.OpenDataDir(s.NewManager("m2").Dir)
	s.Must(err)
	defer dir.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = manager.Run(ctx, manager.Config{Name: "m2", Dir: dir, Backend: s.Backend.Client(), Listener: listener, Log: slog.New(slog.DiscardHandler)})
	if err == nil || !strings.Contains(err.Error(), "founds no new site") {
		t.Errorf("a manager with a new directory ended with %v", err)
	}
}

func TestEachTraceOfASiteForbidsFoundingAnother(t *testing.T) {
	for file, earlier := range map[string]bool{
		"encryption.key": false, "encryption.key.candidate": false, "lost+found/x": false, "etcd/peers.key": false, "files/": false,
		"site": true, "admin.kubeconfig": true, "files/0a": true, "backups/b": true, "audit/log": true, "etcd.before/": true, "site.backup": true,
	} {
		root := filepath.Join(t.TempDir(), "odd [name]")
		parent, name := filepath.Split(root + "/" + file)
		err := os.MkdirAll(parent, 0o700)
		if name != "" {
			err = errors.Join(err, os.WriteFile(parent+name, nil, 0o600))
		}
		dir, unopened := manager.OpenDataDir(root)
		if err = errors.Join(err, unopened); err != nil {
			t.Fatal(err)
		}
		if err := dir.MayFound(); errors.Is(err, manager.ErrEarlierSite) != earlier {
			t.Errorf("a directory with %s gave %v", file, err)
		}
		dir.Close()
	}
}

func TestADamagedProofOfTheKeyDoesNotPassForAWrongKey(t *testing.T) {
	s := managertest.NewSite(t)
	s.StopManager()
	proof, err := s.Backend.Get(t.Context(), "site/key-proof-1")
	s.Must(err)
	_, err = s.Backend.Commit(t.Context(), kv.Txn{Guard: proof.Key, Version: proof.Version, Ops: []kv.Op{{Key: proof.Key, Value: proof.Value[1:]}}})
	s.Must(err)
	s.StartManager()
}
