package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
)

// whileTheManagerIsKilled does the steps in order, each again until it succeeds, and returns the number of kills.
// Each manager lives for about a second after its first answer. Counted from its start, a busy machine would get nothing done.
func (l *lab) whileTheManagerIsKilled(steps []func(context.Context) error) (kills int) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		for i, step := range steps {
			var last error
			if wait.PollUntilContextCancel(ctx, 150*time.Millisecond, false, func(ctx context.Context) (bool, error) {
				last = step(ctx)
				return last == nil, nil
			}) != nil {
				done <- fmt.Errorf("step %d of %d: %w", i+1, len(steps), last)
				return
			}
		}
		done <- nil
	}()
	for random := rand.New(rand.NewPCG(1, 1)); ; kills++ {
		select {
		case err := <-done:
			l.ok(err)
			return kills
		case <-time.After(time.Second/2 + time.Duration(random.Int64N(int64(time.Second)))):
			l.muster("lab", "kill", "m1")
			l.muster("lab", "start", "m1")
			eventually(l.t, "the manager answers", func() error {
				_, err := l.client.Pools().List(l.t.Context(), metav1.ListOptions{})
				return err
			})
		}
	}
}

// blockHistory is every block that any Host has shown, by host. While clusters only grow, none may change or repeat.
type blockHistory map[string][]string

// look returns an error until so many hosts have blocks, and fails the test on a block that moved.
func (h blockHistory) look(ctx context.Context, l *lab, want int) error {
	hosts, err := l.client.Hosts().List(ctx, metav1.ListOptions{LabelSelector: api.LabelCluster})
	if err != nil {
		return err
	}
	for _, host := range hosts.Items {
		blocks := host.Status.Claim.PodCIDRs
		if earlier, seen := h[host.Name]; seen && !slices.Equal(earlier, blocks) {
			l.t.Errorf("the blocks of %s went from %v to %v", host.Name, earlier, blocks)
		}
		h[host.Name] = blocks
	}
	if len(hosts.Items) != want {
		return fmt.Errorf("%d hosts are claimed, want %d", len(hosts.Items), want)
	}
	return nil
}

func TestNodesJoinWhileTheManagerIsKilled(whole *testing.T) {
	t := newStory(whole)
	nodes := 120
	if os.Getenv("MUSTER_SOAK") == "true" {
		nodes = 800
	}
	names := []string{"a", "b", "c", "d"}
	each := nodes / len(names)
	growth := each / 5
	lab := simulatedLab(t, nodes)
	clusters := lab.client.Clusters("default")
	lab.apply(podPool("pods", `10.128.0.0/13, "fd00:10::/53"`))
	for _, name := range names {
		lab.apply(addressedCluster(name, 0, ""))
	}

	history := blockHistory{}
	var joining []func(context.Context) error
	for size := growth; size <= each; size += growth {
		for _, name := range names {
			joining = append(joining, func(ctx context.Context) error {
				patch := fmt.Sprintf(`[{"op": "add", "path": "/spec/workers/0/count", "value": %d}]`, size-1)
				_, err := clusters.Patch(ctx, name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
				return err
			})
		}
		joining = append(joining, func(ctx context.Context) error { return history.look(ctx, lab, size*len(names)) })
	}

	t.step("the clusters grow, and no block moves", func() {
		started := time.Now()
		kills := lab.whileTheManagerIsKilled(joining)
		for _, name := range names {
			lab.awaitRollout(name, api.ReasonReady)
		}
		t.Logf("%d nodes were Ready after %s and %d kills", nodes, time.Since(started).Round(time.Second), kills)
		if err := history.look(t.Context(), lab, nodes); err != nil || kills < 2 {
			t.Fatalf("after %d kills: %v", kills, err)
		}
	})

	t.step("no block is given twice or lost", func() {
		// With no duplicate and no leak, the blocks are exactly the first ones of the first cuts.
		var want []string
		for cut := range names {
			for n := range each {
				v6 := netip.MustParsePrefix(fmt.Sprintf("fd00:10:0:%x::/64", cut<<8+n))
				want = append(want, fmt.Sprintf("10.%d.%d.0/24", 128+cut, n), v6.String())
			}
		}
		got := slices.Concat(slices.Collect(maps.Values(history))...)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("the hosts have the blocks %v, want %v", got, want)
		}
		lab.muster("check")
		lab.awaitPool("IPv4:4,IPv6:4", "IPv4:4,IPv6:4")

	})

	t.step("the clusters are deleted, and give everything back", func() {
		var leaving []func(context.Context) error
		for _, name := range names {
			leaving = append(leaving, func(ctx context.Context) error {
				if err := clusters.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
					return err
				}
				return nil
			})
		}
		lab.whileTheManagerIsKilled(append(leaving, func(ctx context.Context) error {
			result, err := lab.client.Check(ctx)
			if err == nil && result.Hosts > nodes/2 {
				err = fmt.Errorf("%d hosts are still held", result.Hosts)
			}
			return err
		}))
		lab.awaitPool("IPv4:0,IPv6:0", "IPv4:8,IPv6:8")
		if result, err := lab.client.Check(t.Context()); err != nil || result.Allocations+result.Hosts+result.Ranges > 0 {
			t.Errorf("something is still held: %+v, %v", result, err)
		}
	})
}
