package apiserver_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestAHostIsWrittenOnConditionOfAnyRevisionAtWhichItWasTheSame(t *testing.T) {
	hosts, ctx := newSite(t).Hosts(), t.Context()
	create := func(n int) string {
		return must(hosts.Create(ctx, numberedHost(n), metav1.CreateOptions{})).ResourceVersion
	}
	earlier, _, later := create(1), create(2), create(3)
	update := func(version string) error {
		host := numberedHost(2)
		host.ResourceVersion = version
		_, err := hosts.Update(ctx, host, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	remove := func(version string) error { return hosts.Delete(ctx, "h2", *metav1.NewRVDeletionPrecondition(version)) }
	for _, write := range []func(string) error{update, remove} {
		for _, version := range []string{earlier, later + "000"} {
			if err := write(version); !apierrors.IsConflict(err) {
				t.Errorf("a write on condition of revision %s gave %v", version, err)
			}
		}
		if err := write(later); err != nil {
			t.Error(err)
		}
	}
}

func TestARevisionFromBeforeARestoreMatchesOnlyItself(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	host := must(s.Hosts().Create(ctx, numberedHost(1), metav1.CreateOptions{}))
	lost := host.DeepCopy()
	lost.ResourceVersion = must(s.Hosts().Create(ctx, numberedHost(2), metav1.CreateOptions{})).ResourceVersion
	must(0, s.store.Update(ctx, func(tx *store.Tx) error {
		return record.Restores.Put(tx, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}})
	}))
	if _, err := s.Hosts().Update(ctx, lost, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("an update of a Host that was read in the lost time gave %v", err)
	}
	must(s.Hosts().Update(ctx, host, metav1.UpdateOptions{}))
}
