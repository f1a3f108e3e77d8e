package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	campaignSeed   = flag.Uint64("seed", 1, "the seed of the faults on a real cluster")
	campaignFaults = flag.Int("faults", 200, "how many faults a real cluster gets")
)

// ledger remembers which writes were acknowledged. The write numbered N makes an object named written-N.
type ledger struct {
	count atomic.Int64
	names sync.Map
}

func (l *ledger) keep(write func(context.Context, int) error) func(context.Context, int) error {
	return func(ctx context.Context, n int) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		err := write(ctx, n)
		if err == nil {
			l.names.Store(fmt.Sprint("written-", n), true)
			l.count.Add(1)
		}
		return err
	}
}

func (l *ledger) check(t testing.TB, where string, list func(args ...string) result, kind string) {
	t.Helper()
	var stored result
	eventually(t, where+" answers", func() error {
		stored = list("get", kind, "-o", "jsonpath={.items[*].metadata.name}")
		return stored.err()
	})
	names := strings.Fields(stored.stdout)
	for name := range l.names.Range {
		if !slices.Contains(names, name.(string)) {
			t.Errorf("%s acknowledged %s, and has lost it", where, name)
		}
	}
	t.Logf("%s: %d writes were acknowledged", where, l.count.Load())
}

// roomyDisk passes the host's check. A tmpfs takes only as much memory as it holds.
const roomyDisk = "size=30g"

// ownDisk moves a machine to a tmpfs, and returns where that is mounted.
func (l *lab) ownDisk(machine string) string {
	disk, staged := filepath.Join(l.dir, "data", "machines", machine), l.t.TempDir()
	l.muster("lab", "kill", machine)
	l.must(l.try("mount", "-t", "tmpfs", "-o", roomyDisk+",mode=755", "tmpfs", staged))
	defer l.try("umount", staged)
	l.must(l.try("cp", "-a", disk+"/.", staged))
	l.must(l.try("mount", "--bind", staged, disk))
	l.t.Cleanup(func() { l.try("umount", "--lazy", disk) })
	l.muster("lab", "start", machine)
	return disk
}

// whileFull shrinks a disk to little more than it holds, and fills the rest. It keeps it full, since an etcd that
// dies gives back the room that it had set aside.
func (l *lab) whileFull(disk string, work func()) {
	l.t.Helper()
	var usage syscall.Statfs_t
	l.ok(syscall.Statfs(disk, &usage))
	l.must(l.try("mount", "-o", fmt.Sprint("remount,size=", (usage.Blocks-usage.Bfree)*uint64(usage.Bsize)+32<<20), disk))
	filler, err := os.Create(filepath.Join(disk, "filler"))
	l.ok(err)
	zeros := make([]byte, 1<<20)
	fill := func() (err error) {
		for i := 0; i < 256 && err == nil; i++ {
			_, err = filler.Write(zeros)
		}
		return err
	}
	if err := fill(); !errors.Is(err, syscall.ENOSPC) {
		l.t.Fatalf("filling %s: %v", disk, err)
	}
	go func() {
		for errors.Is(fill(), syscall.ENOSPC) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	func() {
		defer filler.Close()
		work()
	}()
	l.must(l.try("mount", "-o", "remount,"+roomyDisk, disk))
}

func TestRealClustersLoseNoWriteToFaults(whole *testing.T) {
	t := newStory(whole)
	onlyInSoak(t)
	l := realLab(t, 4, "--managers", "3", "--heartbeat", "2s")
	hostsDisk, managersDisk := l.ownDisk("h2"), l.ownDisk("m2")
	l.awaitConnected("h2", true)
	l.muster("host", "cordon", "h4")
	c := newLongLived(l, "controlPlane: {count: 3}")
	l.muster("host", "uncordon", "h4")
	var tenant, site, volume ledger
	var diary string
	var padding atomic.Int64
	siteWriter := func(ctx context.Context, n int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("written-", n)}, Data: map[string][]byte{"a": make([]byte, padding.Load())}}
		_, _ = rand.NewChaCha8([32]byte{}).Read(secret.Data["a"])
		_, err := l.client.Secrets("default").Create(ctx, secret, metav1.CreateOptions{})
		return err
	}
	awaitWrites := func(more int64) {
		t.Helper()
		awaitMore(t, "the cluster takes writes", &tenant.count, more)
		awaitMore(t, "the managers take writes", &site.count, more)
	}
	counts := map[string]int{"disk full": 2}
	c.underLoad(func() {
		t.step("a manager's disk is full, and its store grows", func() {
			l.whileFull(managersDisk, func() {
				padding.Store(100 << 10)
				awaitMore(t, "the other managers take writes", &site.count, 60)
				padding.Store(0)
				own := l.with("MUSTER_CONFIG=" + l.managerKubeconfig("m2"))
				eventually(t, "m2 has run out of room", func() error {
					if own.tryMuster("get", "hosts", "--request-timeout", "5s").err() == nil {
						return fmt.Errorf("it still serves, after %d writes", site.count.Load())
					}
					return nil
				})
			})
			l.awaitMembers(l.client, 1, threeManagers...)
		})
		t.step("a control-plane host's disk is full, and its plan changes", func() {
			l.whileFull(hostsDisk, func() {
				c.muster("host", "replace", "h1")
				says(t, "no space left", func() result { return c.tryMuster("describe", "host", "h2") })
				awaitWrites(10)
			})
		})
		t.step("machines and programs fail at random", func() {
			diary = c.startDiary()
			c.underLoad(func() {
				c.breakAtRandom(counts, func() {
					awaitWrites(3)
					awaitMore(t, "the volume takes writes", &volume.count, 3)
				})
			}, map[string]func(context.Context, int) error{"volume": volume.keep(diaryWriter(c.host(diary).Status.Address))})
			c.rollOut()
		})
	}, map[string]func(context.Context, int) error{"tenant": tenant.keep(c.apiWriter()), "site": site.keep(siteWriter)})

	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		t.Log(kind, counts[kind])
	}

	t.step("every write that was acknowledged is there", func() {
		c.hasNodes("h2", "h3", "h4")
		tenant.check(t, "the cluster", c.k.tryKubectl, "configmaps")
		volume.check(t, "the volume", func(...string) result { return c.tryOn(diary, "ls /var/lib/muster/volumes/pvc-*") }, "")
		for _, manager := range threeManagers {
			site.check(t, manager, l.with("MUSTER_CONFIG="+l.managerKubeconfig(manager)).tryMuster, "secrets")
		}
		c.muster("check")
	})
}

// diaryPod makes the file that a request names on a local volume, and answers once that is flushed.
const diaryPod = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: diary}
spec:
  selector: {matchLabels: {app: diary}}
  template:
    metadata: {labels: {app: diary}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: diary
          image: localhost/busybox:lab
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/cgi-bin && cd /tmp
              printf '%s\n' '#!/bin/sh' 'echo | dd of=/data/$QUERY_STRING conv=fsync 2>/dev/null && printf "\r\nkept"' >cgi-bin/keep
              chmod +x cgi-bin/keep && exec httpd -f -p 8090
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`

// startDiary returns the pod's host.
func (c *longLived) startDiary() string {
	c.rollOut()
	c.k.feed(diaryPod).kubectl("apply", "-f", "-")
	c.k.kubectl("rollout", "status", "statefulset/diary", "--timeout", "3m")
	return c.k.kubectl("get", "pod", "diary-0", "-o", "jsonpath={.spec.nodeName}")
}

func diaryWriter(address string) func(context.Context, int) error {
	return func(_ context.Context, n int) error {
		answer, err := fetch(urlOf(address, 8090, fmt.Sprint("/cgi-bin/keep?written-", n)), "", 3*time.Second)
		return cmp.Or(err, same(strings.Join(answer, " "), "kept"))
	}
}

// breakAtRandom breaks a host, a manager and a program on another host, all at once, again and again.
func (c *longLived) breakAtRandom(counts map[string]int, recovered func()) {
	random, cures := rand.New(rand.NewPCG(*campaignSeed, 0)), map[string]string{"kill": "start", "pause": "resume", "cut": "heal"}
	causes, programs := slices.Sorted(maps.Keys(cures)), []string{"etcd", "kube-apiserver", "kubelet", "containerd"}
	for total := 0; total < *campaignFaults; recovered() {
		hosts, program := random.Perm(4), programs[random.IntN(len(programs))]
		broken := map[string]string{"host": fmt.Sprint("h", hosts[0]+1), "manager": threeManagers[random.IntN(3)]}
		var faults []labFault
		for _, role := range []string{"host", "manager"} {
			cause := causes[random.IntN(len(causes))]
			faults = append(faults, faultOf(broken[role], cause, cures[cause]))
			c.muster("lab", cause, broken[role])
			counts[role+" "+cause]++
			total++
		}
		// The host has its own process IDs. One that is in no cluster has no program to kill.
		other := fmt.Sprint("h", hosts[1]+1)
		if c.tryOn(other, "kill -9 $(pidof "+program+")").err() == nil {
			counts["program kill"]++
			total++
		}
		c.t.Log(time.Now().Format(time.TimeOnly), faults[0].cause, faults[1].cause, program, "on", other)
		// The faults last for some seconds of real time, so that timeouts run out under them.
		time.Sleep(time.Duration(1+random.IntN(8)) * time.Second)
		for _, fault := range faults {
			c.muster(append([]string{"lab"}, fault.cure...)...)
		}
	}
}
