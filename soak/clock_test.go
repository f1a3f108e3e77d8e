//go:build linux && amd64

package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/soak/wallclock"
)

// It is not parallel, since it also sets the clock of this process, in which the hosts run.
func TestClocksJump(t *testing.T) {
	const jump = 30 * 24 * time.Hour
	s := newSite(t, "embedded", 3, 3)
	awaitMembers := func(through *managerServer, want int) {
		t.Helper()
		s.insist(fmt.Sprint(through.Name, " knows of ", want, " managers"), func(ctx context.Context) error {
			members, err := through.Members().List(ctx, metav1.ListOptions{})
			if err == nil && len(members.Items) != want {
				err = fmt.Errorf("there are %d", len(members.Items))
			}
			return err
		})
	}
	awaitRefusal := func(m *managerServer) {
		t.Helper()
		s.insist(m.Name+" refuses", func(ctx context.Context) error {
			if _, err := m.Members().List(ctx, metav1.ListOptions{}); !strings.Contains(fmt.Sprint(err), "clock has jumped forward by 720h") {
				return fmt.Errorf("it says %w", err)
			}
			return nil
		})
	}
	scale := func(through *managerServer, workers int) {
		t.Helper()
		s.insist("the cluster is applied", func(ctx context.Context) error {
			return visit{through, ctx, tenants[0]}.applyCluster(clusterName, shape{controlPlanes: 1, workers: workers, minor: firstMinor, patient: true})
		})
		s.await("the cluster runs", s.judge.Unsettled)
	}
	first, second := s.managers[0], s.managers[1]

	// The others take over from a leader whose clock alone has jumped, and it returns with its clock.
	first.setClock(jump)
	awaitRefusal(first)
	awaitMembers(second, 2)
	scale(second, 1)
	first.setClock(0)
	awaitMembers(first, 3)

	// Managers that jump together wait for the hosts to show the same time.
	for _, m := range s.managers {
		m.setClock(jump)
	}
	for _, m := range s.managers {
		awaitRefusal(m)
	}
	t.Cleanup(func() { _ = wallclock.Set(0) })
	if err := wallclock.Set(jump); err != nil {
		t.Fatal(err)
	}
	for _, m := range s.managers {
		awaitMembers(m, 3)
	}
	scale(first, 2)

	// A snapshot that is dated ahead does not put off the next, nor pass for the newest, once the site is set right.
	awaitNewest := func(what string) {
		t.Helper()
		s.insist("the newest snapshot is "+what, func(ctx context.Context) error {
			taken, err := first.Snapshots(tenants[0]).List(ctx, metav1.ListOptions{})
			if err != nil || len(taken.Items) < 2 {
				return fmt.Errorf("there are too few: %w", err)
			}
			if newest := slices.MaxFunc(taken.Items, func(a, b api.Snapshot) int { return a.Compare(&b) }); time.Since(newest.CreationTimestamp.Time).Abs() > time.Hour {
				return errors.New("it is " + newest.Name)
			}
			return nil
		})
	}
	awaitNewest("dated ahead")
	_ = wallclock.Set(0)
	for _, m := range s.managers {
		m.setClock(0)
	}
	awaitNewest("of today")
}
