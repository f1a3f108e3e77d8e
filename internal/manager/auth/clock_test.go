package auth

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestARotationByAClockThatIsAheadLocksNobodyOut(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	old, err := pki.NewAuthority("muster", time.Now()).Authority()
	must(err)
	ahead := time.Now().Add(48 * time.Hour)
	fresh, err := old.Successor("muster 2", ahead).Authority()
	must(err)
	bridge, err := old.Bridge(fresh.Certificate)
	must(err)
	profile := pki.Profile{Serves: []string{protocol.ServerName}, Lifetime: pki.Year}
	server, err := fresh.Issue(profile, time.Now())
	must(err)
	for _, roots := range []*x509.CertPool{old.Pool(), fresh.Pool()} {
		must(pki.VerifyServer(pki.ParseBundle(server.Certificate+bridge), roots, protocol.ServerName))
	}
	early, err := fresh.Issue(profile, ahead)
	must(err)
	if isFresh(pki.ParseBundle(early.Certificate)[0]) {
		t.Error("a manager keeps a certificate that is not valid yet")
	}
}

func TestARestoreByAnOlderMusterEndsNoCertificate(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	err = records.Update(t.Context(), func(tx *store.Tx) error {
		name, leaf := metav1.ObjectMeta{Name: record.SiteName, CreationTimestamp: metav1.Now()}, &x509.Certificate{NotBefore: time.Now().Add(-48 * time.Hour)}
		err := errors.Join(record.Sites.Put(tx, &record.Site{ObjectMeta: name}), record.Restores.Put(tx, &record.Restore{ObjectMeta: name, Epoch: 1}))
		if !isOfGeneration(tx, leaf, adminsGroup) || !isOfGeneration(tx, leaf, xdsGroup) {
			t.Error("an upgrade ends certificates that worked")
		}
		name.UID = "uid"
		err = errors.Join(err, record.Restores.Put(tx, &record.Restore{ObjectMeta: name, Epoch: 2}))
		if isOfGeneration(tx, leaf, adminsGroup) {
			t.Error("a restore leaves an administrator's certificate")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
