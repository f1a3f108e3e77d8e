package store_test

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

type keyChoice struct {
	metav1.ObjectMeta `json:"metadata"`
	ID                string `json:"id"`
}

func (c *keyChoice) SealingKey() string { return c.ID }

func TestAManagerThatWasPausedNeverSealsWithTheOldKey(t *testing.T) {
	choices := store.NewTable[keyChoice](store.Kind{Name: "choices"})
	sealed := store.NewTable[metav1.PartialObjectMetadata](store.Kind{Name: "sealed", Sealed: true})
	old, next, backend := keyring.New(), keyring.New(), memkv.New()
	with := func(keys keyring.Ring) store.Options {
		return store.Options{Kinds: []*store.Kind{choices.Kind, sealed.Kind}, Key: keys}
	}
	write := func(to *store.Store, name string) error {
		return to.Update(t.Context(), func(tx *store.Tx) error {
			return sealed.Put(tx, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}})
		})
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	leader := openWith(t, backend, with(old))
	check(write(leader, "first"))
	informedLink, ignorantLink := backend.Client(), backend.Client()
	informed, ignorant := openWith(t, informedLink, with(old.With(next))), openWith(t, ignorantLink, with(old))
	check(write(informed, "second"))
	check(write(ignorant, "third"))

	informedLink.Cut()
	ignorantLink.Cut()
	check(errors.Join(write(leader, "fourth"), leader.AddKeys(next), leader.Update(t.Context(), func(tx *store.Tx) error {
		return choices.Put(tx, &keyChoice{ObjectMeta: metav1.ObjectMeta{Name: "site"}, ID: next.ID()})
	}), leader.Reseal(t.Context())))
	informedLink.Heal()
	ignorantLink.Heal()
	check(write(informed, "fifth"))
	if err := write(ignorant, "sixth"); !errors.Is(err, store.ErrWrongKey) {
		t.Errorf("the manager without the key got %v", err)
	}
	if _, err := informed.Snapshot().Since(3); err != nil {
		t.Errorf("the log that was sealed again could not be followed: %v", err)
	}
	openWith(t, backend, with(next))
}

func TestADecisionIsSealedAgainWhenTheKeyChanges(t *testing.T) {
	choices := store.NewTable[keyChoice](store.Kind{Name: "choices"})
	sealed := store.NewTable[note](store.Kind{Name: "sealed", Sealed: true})
	kinds, next, backend := []*store.Kind{choices.Kind, sealed.Kind}, keyring.New(), memkv.New()
	s, runs := openWith(t, backend, store.Options{Kinds: kinds, Key: keyring.New()}), 0
	succeed(t, s.Decide(t.Context(), func(tx *store.Tx) error {
		err := sealed.Put(tx, &note{ObjectMeta: named("a")})
		if runs++; runs > 1 {
			return err
		}
		return errors.Join(err, s.AddKeys(next), s.Update(t.Context(), func(tx *store.Tx) error {
			return choices.Put(tx, &keyChoice{ObjectMeta: named("site"), ID: next.ID()})
		}))
	}))
	if sealed.Get(openWith(t, backend, store.Options{Kinds: kinds, Key: next}).Snapshot(), "a") == nil {
		t.Error("the record was not written")
	}
}
