package manager_test

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// etcdStandIn is a simulated host whose snapshots the test writes.
type etcdStandIn struct {
	hostos.OS
	write func(context.Context, io.Writer) error
}

type standInManager struct {
	hostos.Manager
	write func(context.Context, io.Writer) error
}

type standInSteward struct {
	hostos.Steward
	write func(context.Context, io.Writer) error
}

func (o etcdStandIn) Steward(config kubeconf.Config) (hostos.Steward, error) {
	steward, err := o.OS.Steward(config)
	return standInSteward{steward, o.write}, err
}

func (s standInSteward) Follow(ctx context.Context, node *protocol.Node, manager hostos.Manager, report func(protocol.ClusterReport)) error {
	return s.Steward.Follow(ctx, node, standInManager{manager, s.write}, report)
}

func (m standInManager) SendSnapshot(name string, _ func(context.Context, io.Writer) error) string {
	return m.Manager.SendSnapshot(name, m.write)
}

func startShopWithSnapshots(s *managertest.Site, write func(context.Context, io.Writer) error) {
	s.T.Helper()
	machine := s.NewMachine("h1")
	machine.Config.OS = etcdStandIn{machine.Host, write}
	machine.Start()
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, backup: {skipScheduled: true}"))
	s.AwaitReason("shop", api.ReasonReady)
}

func TestEveryClusterTakesSnapshotsUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	s.Must(applyCluster(s, "scratch", "controlPlane: {count: 1}, backup: {skipScheduled: true}"))
	s.AwaitReason("scratch", api.ReasonReady)
	s.CreateCluster("shop", 1, 0)
	awaitWords(s, api.ClusterBackedUp, "the last scheduled snapshot")
	scratch, _ := s.AwaitReason("scratch", api.ReasonReady)
	if taken := snapshotsOf(s); len(taken) != 1 || taken[0].Status.Cluster != "shop" || meta.FindStatusCondition(scratch.Status.Conditions, api.ClusterBackedUp) != nil {
		t.Errorf("the snapshots are %+v, and the other cluster is %+v", taken, scratch.Status.Conditions)
	}

	t.Log("a snapshot does not unsettle its cluster")
	before, _ := s.AwaitReason("shop", api.ReasonReady)
	takeSnapshot(s)
	if after, _ := s.AwaitReason("shop", api.ReasonReady); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("it went from %+v to %+v", before.Status.Conditions, after.Status.Conditions)
	}
}

func openOrders(s *managertest.Site) (orders []*record.SnapshotOrder) {
	for allocation := range record.Allocations.All(s.Records()) {
		if order := record.OrdersOf(s.Records(), allocation).Snapshot; order != nil {
			orders = append(orders, order)
		}
	}
	return orders
}

func TestSnapshotsThatFallDueTogetherTakeTurns(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	const clusters, atOnce = 6, 4
	finish := make(chan struct{})
	for i := range clusters {
		machine := s.NewMachine(fmt.Sprint("h", i))
		machine.Config.OS = etcdStandIn{machine.Host, func(ctx context.Context, to io.Writer) error {
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return gzip.NewWriter(to).Close()
		}}
		machine.Start()
		s.CreateCluster(fmt.Sprint("c", i), 1, 0)
	}
	for i := range clusters {
		s.AwaitReason(fmt.Sprint("c", i), api.ReasonReady)
	}
	// An order that shows no progress stops holding up others after a while, so only those of the first round count.
	orders := openOrders(s)
	first := slices.MinFunc(orders, func(a, b *record.SnapshotOrder) int { return a.Since.Compare(b.Since) }).Since
	if orders = slices.DeleteFunc(orders, func(o *record.SnapshotOrder) bool { return o.Since.Sub(first) > 20*time.Second }); len(orders) > atOnce {
		t.Errorf("%d snapshots were ordered at once", len(orders))
	}
	close(finish)
	s.Eventually("every cluster has one", func() error {
		if taken := snapshotsOf(s); len(taken) < clusters {
			return fmt.Errorf("there are %d", len(taken))
		}
		return nil
	})
}

// slowRestorer is a simulated host on which the test keeps the snapshot that is to be restored.
type slowRestorer struct {
	hostos.OS
	keep  func(io.Reader) error
	plans atomic.Int32
}

func (o *slowRestorer) Begin(node *protocol.Node) kubeconf.Host {
	o.plans.Add(1)
	return o.OS.Begin(node)
}

func (o *slowRestorer) KeepSnapshot(_ string, fetch func() (io.Reader, error)) error {
	file, err := fetch()
	if err != nil {
		return err
	}
	return o.keep(file)
}

func TestFetchingASnapshotOutlastsChangesOfThePlan(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	begun, finish := make(chan struct{}, 100), make(chan struct{})
	finished := sync.OnceFunc(func() { close(finish) })
	defer finished()
	machine := s.NewMachine("h1")
	host := &slowRestorer{OS: machine.Host, keep: func(file io.Reader) error {
		begun <- struct{}{}
		<-finish
		_, err := io.Copy(io.Discard, file)
		return err
	}}
	machine.Config.OS = host
	machine.Start()
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.Must(s.RestoreCluster(t.Context(), "default", "shop", api.RestoreRequest{Snapshot: takeSnapshot(s).Name}))
	<-begun
	plans := host.plans.Load()
	createPassword(s, shopPassword)
	createTeller(s, "teller", 8080)
	s.Eventually("the plan changes", func() error {
		if host.plans.Load() == plans {
			return errors.New("it has not")
		}
		return nil
	})
	finished()
	if s.AwaitReason("shop", api.ReasonReady); len(begun) > 0 {
		t.Error("the snapshot was fetched again")
	}
}

func TestOnlyALowerKeepPrunesAndThenAnyNumber(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, backup: {keep: 100, every: 24h}"))
	s.AwaitReason("shop", api.ReasonReady)
	for range 75 {
		takeSnapshot(s)
	}
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}"))
	takeSnapshot(s)
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	if kept := len(snapshotsCaused(s, api.SnapshotRequested)); kept != 76 || cluster.Spec.Backup.Interval().Hours() != 24 {
		t.Fatalf("a file without backup left %d snapshots, and %+v", kept, cluster.Spec.Backup)
	}

	s.PatchSpec("shop", `{"backup": {"keep": 8}}`)
	newest := takeSnapshot(s)
	s.Eventually("the newest eight are left", func() error {
		left := snapshotsCaused(s, api.SnapshotRequested)
		if _, err := s.Snapshots("default").Get(t.Context(), newest.Name, metav1.GetOptions{}); err != nil || len(left) != 8 {
			return errors.Join(err, fmt.Errorf("there are %d", len(left)))
		}
		return nil
	})
}

func TestASnapshotOutlastsChangesOfThePlanAndHoldsUpTheWipe(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	var attempts atomic.Int32
	begun, finish := make(chan struct{}, 100), make(chan struct{})
	startShopWithSnapshots(s, func(ctx context.Context, to io.Writer) error {
		attempts.Add(1)
		packed, _ := gzip.NewWriterLevel(to, gzip.NoCompression)
		if _, err := packed.Write(make([]byte, 1<<20)); err != nil {
			return err
		}
		begun <- struct{}{}
		select {
		case <-finish:
			return packed.Close()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	order, err := s.OrderSnapshot(t.Context(), "default", "shop")
	s.Must(err)
	<-begun
	createPassword(s, shopPassword)
	createTeller(s, "teller", 8080)
	awaitTeller(s, "teller")
	finish <- struct{}{}
	awaitSnapshot(s, order.Name, func(found api.Snapshot) bool { return found.Name == order.Name })
	if attempts.Load() != 1 {
		t.Fatalf("the snapshot was begun %d times", attempts.Load())
	}

	t.Log("a deletion does not make do with an order that is open, and waits for its own")
	_, err = s.OrderSnapshot(t.Context(), "default", "shop")
	s.Must(err)
	<-begun
	s.Must(s.Clusters("default").Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	<-begun
	awaitWords(s, api.ClusterReady, "taking a last snapshot on h1")
	ordered := openOrders(s)[0].Since
	s.Eventually("the order notes that its snapshot is arriving", func() error {
		if order := openOrders(s)[0]; !order.Since.After(ordered) {
			return fmt.Errorf("it is %+v", order)
		}
		return nil
	})
	s.AwaitPhase("h1", api.HostClaimed)
	finish <- struct{}{}
	s.AwaitPhase("h1", api.HostAvailable)
	if last := snapshotsCaused(s, api.SnapshotLast); len(last) != 1 {
		t.Errorf("the snapshots are %+v", snapshotsOf(s))
	}
}

func TestASnapshotThatBreaksOffIsNeverKept(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	var attempts atomic.Int32
	// It is more than any other request of an agent may have.
	const size = 20 << 20
	startShopWithSnapshots(s, func(_ context.Context, to io.Writer) error {
		if _, err := io.WriteString(to, "\x1f\x8b"+strings.Repeat("x", size)); err != nil || attempts.Add(1) == 1 {
			return errors.New("etcd went away")
		}
		_, err := io.WriteString(to, "the end")
		return err
	})
	file, err := s.SnapshotFile(t.Context(), "default", takeSnapshot(s).Name)
	s.Must(err)
	defer file.Close()
	if content, err := io.ReadAll(file); err != nil || !strings.HasSuffix(string(content), "the end") {
		t.Errorf("the file has %d bytes, and not its end: %v", len(content), err)
	}
}

func TestAnOlderStewardUploadsUnderADigest(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	awaitWords(s, api.ClusterBackedUp, "the last scheduled snapshot")
	steward := visitWithTLS(s, credentialsOf(s, machines["h1"]))
	machines["h1"].StopAgent()
	order, err := s.OrderSnapshot(t.Context(), "default", "shop")
	s.Must(err)
	content := "\x1f\x8b" + strings.Repeat("more than other requests may have", 200_000)
	path := fmt.Sprintf("%s%s/sha256:%x", protocol.SnapshotsPath, order.Name, sha256.Sum256([]byte(content)))
	wantWords(t, steward.expect(http.StatusInsufficientStorage, http.MethodPut, path, content+" damaged"), "does not match")
	steward.expect(http.StatusOK, http.MethodPut, path, content)
	if taken := snapshotsCaused(s, api.SnapshotRequested); len(taken) != 1 || !taken[0].Status.HasSpec {
		t.Errorf("the snapshots are %+v", taken)
	}
}

// BenchmarkLargeSnapshot takes one of 8 GiB from an agent to two managers and on to a client, and reports the most memory that all of them had together.
func BenchmarkLargeSnapshot(b *testing.B) {
	const size = 8 << 30
	s := managertest.NewSite(b)
	second := s.AddManager("m2")
	startShopWithSnapshots(s, func(_ context.Context, to io.Writer) error {
		packed, _ := gzip.NewWriterLevel(to, gzip.NoCompression)
		_, err := io.CopyN(packed, blob.ReaderFunc(func(p []byte) (int, error) { return len(p), nil }), size)
		return errors.Join(err, packed.Close())
	})
	b.SetBytes(size)
	for b.Loop() {
		order, err := s.OrderSnapshot(b.Context(), "default", "shop")
		s.Must(err)
		s.Must(wait.PollUntilContextTimeout(b.Context(), time.Second, 8*time.Minute, false, func(ctx context.Context) (bool, error) {
			_, err := s.Snapshots("default").Get(ctx, order.Name, metav1.GetOptions{})
			return err == nil, nil
		}))
		file, err := second.SnapshotFile(b.Context(), "default", order.Name)
		s.Must(err)
		unpacked, err := gzip.NewReader(file)
		s.Must(err)
		if n, err := io.Copy(io.Discard, unpacked); err != nil || n != size {
			b.Fatalf("%d bytes came back: %v", n, err)
		}
		s.Must(errors.Join(file.Close(), s.Snapshots("default").Delete(b.Context(), order.Name, metav1.DeleteOptions{})))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
}
