package cluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func images(controlPlanes int, image string) string {
	return fmt.Sprintf(`{"controlPlane": {"count": %d, "image": %q}, "workers": [{"name": "general", "count": 1, "image": %[2]q}]}`, controlPlanes, image)
}

func workerOf(s *managertest.Site) string {
	s.T.Helper()
	hosts, err := s.Hosts().List(s.T.Context(), metav1.ListOptions{LabelSelector: api.LabelGroup + "=general"})
	s.Must(err)
	return hosts.Items[0].Name
}

func await(t *testing.T, what string, happened <-chan struct{}) {
	t.Helper()
	testenv.Until(t, what, func() bool {
		select {
		case <-happened:
			return true
		default:
			return false
		}
	})
}

func awaitSaying(s *managertest.Site, condition, words string) {
	s.T.Helper()
	s.Eventually("the cluster says "+words, func() error {
		cluster, err := s.Clusters(metav1.NamespaceDefault).Get(s.T.Context(), "shop", metav1.GetOptions{})
		if said := meta.FindStatusCondition(cluster.Status.Conditions, condition); err == nil && (said == nil || !strings.Contains(said.Message, words)) {
			err = fmt.Errorf("it says %+v", said)
		}
		return err
	})
}

func expectSystem(t *testing.T, machine *managertest.Bare, image string, writes int, volumes ...string) {
	t.Helper()
	if events := machine.Events(baresim.Written, baresim.Erased, baresim.DataLost); machine.Disks()[0].Image != image || len(events) != writes || !slices.Equal(machine.Host.Volumes(), volumes) {
		t.Errorf("%s has the image %q and the volumes %v, after %v", machine.Name, machine.Disks()[0].Image, machine.Host.Volumes(), events)
	}
}

func TestANewImageReachesEveryHostInTurnAndKeepsItsVolumes(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	machines := s.AddInstalled(6)
	s.AddImage("second")
	s.CreateCluster("shop", 3, 1)
	s.AwaitReason("shop", api.ReasonReady)
	worker, first := machines[workerOf(s)], machines["b1"]
	if !worker.Host.AddVolume("shop/db") || !worker.Host.AddRootVolume("shop/scratch") {
		t.Fatal("the worker takes no volume")
	}
	_, err := s.Clusters(metav1.NamespaceDefault).Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"spec": `+images(3, "typo")+`}`), metav1.PatchOptions{})
	if err == nil || !strings.Contains(err.Error(), "muster image add typo") {
		t.Fatalf("an image that the site lacks: %v", err)
	}

	writing, release := first.HoldAt(protocol.StepWriting)
	s.PatchSpec("shop", images(3, "second"))
	await(t, "b1 is being written to", writing)
	awaitSaying(s, api.ClusterRolledOut, "b1: being reinstalled with second (writing the image")
	for name, machine := range machines {
		if machine != first && len(machine.Events(baresim.FirmwareBoot)) > 1 {
			t.Errorf("%s has booted while b1 is down", name)
		}
	}
	release()

	if _, said := s.AwaitReason("shop", api.ReasonHoldsData); !strings.Contains(said, "shop/scratch on") || strings.Contains(said, "shop/db") {
		t.Errorf("the wrong volumes are named: %s", said)
	}
	expectSystem(t, worker, managertest.Image, 1, "shop/db")
	s.Must(s.EraseHostVolumes(t.Context(), worker.Name))
	s.AwaitReason("shop", api.ReasonReady)
	expectSystem(t, worker, "second", 2, "shop/db")
	expectSystem(t, first, "second", 2)

	// Hosts that join get the image first.
	s.PatchSpec("shop", `{"gateways": {"count": 1, "standby": 1, "image": "second"}}`)
	s.AwaitReason("shop", api.ReasonReady)
	expectSystem(t, machines["b5"], "second", 2)
	expectSystem(t, machines["b6"], "second", 2)

	// The order has given up nothing else.
	s.PatchSpec("shop", `{"workers": []}`)
	if _, said := s.AwaitReason("shop", api.ReasonHoldsData); !strings.Contains(said, "shop/db") {
		t.Errorf("the worker's volume is not kept: %s", said)
	}
}

func TestAnImageThatDoesNotBootStopsTheRolloutUntilItIsCorrected(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 4*time.Second)
	machines := s.AddInstalled(2)
	s.AddImage(baresim.BrokenImage)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	worker := machines[workerOf(s)]
	writes := len(worker.Events(baresim.Written))

	s.PatchSpec("shop", images(1, baresim.BrokenImage))
	awaitSaying(s, api.ClusterRolledOut, "run `muster host install b1`, or run `muster host replace b1`")
	s.PatchSpec("shop", images(1, managertest.Image))
	s.AwaitReason("shop", api.ReasonReady)
	expectSystem(t, worker, managertest.Image, writes)
}

func TestNoHostIsHaltedWhileNoManagerCouldBootIt(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddInstalled(1)["b1"]
	s.AddImage("second")
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	restart := func(configure func(*manager.Config)) {
		s.StopManager()
		s.First.Configure = configure
		s.StartManager()
	}
	restart(func(c *manager.Config) { c.Boot.Listen = netip.AddrPort{} })
	s.PatchSpec("shop", `{"controlPlane": {"image": "second"}}`)
	awaitSaying(s, api.ClusterRolledOut, "--boot-listen")
	if s.Settle(); !b.Host.Check("etcd").Running {
		t.Fatal("the only control-plane host is halted")
	}
	restart(nil)
	s.AwaitHost("b1", "has the image", func(h *api.Host) bool { return h.Status.OS != nil && h.Status.OS.Image == "second" })
}

func TestNoHostIsHaltedForAnImageThatCannotFit(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddInstalled(1)["b1"]
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	first, err := s.Images().Get(t.Context(), managertest.Image, metav1.GetOptions{})
	s.Must(err)
	for name, change := range map[string]func(*api.ImageDisk){
		"larger":  func(d *api.ImageDisk) { d.RawSize = 100 << 30 },
		"sectors": func(d *api.ImageDisk) { d.RawSize, d.SectorSize = 1<<20, 4096 },
	} {
		image := &api.Image{ObjectMeta: metav1.ObjectMeta{Name: "bad-" + name[:1]}, Spec: first.Spec}
		change(&image.Spec.Disk)
		_, err := s.Images().Create(t.Context(), image, metav1.CreateOptions{})
		s.Must(err)
		s.PatchSpec("shop", `{"controlPlane": {"image": "`+image.Name+`"}}`)
		awaitSaying(s, api.ClusterRolledOut, name)
		if s.Settle(); !b.Host.Check("etcd").Running {
			t.Fatal("the only control-plane host is halted")
		}
	}
}

func TestARetriedReinstallWaitsUntilItsMemberCanBeSpared(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	machines := s.AddInstalled(3)
	s.AddImage("second")
	s.CreateCluster("shop", 3, 0)
	s.AwaitReason("shop", api.ReasonReady)
	setMethod := func(method api.BootMethod) {
		_, err := s.Hosts().Patch(t.Context(), "b1", types.MergePatchType, []byte(`{"spec": {"boot": {"method": "`+method+`"}}}`), metav1.PatchOptions{})
		s.Must(err)
	}
	// Its BMC has no media, so the order fails with the old system whole.
	setMethod(api.BootMedia)
	s.PatchSpec("shop", `{"controlPlane": {"image": "second"}}`)
	awaitSaying(s, api.ClusterRolledOut, "run `muster host install b1`")
	s.Must(machines["b1"].PowerOn())
	awaitSaying(s, api.ClusterQuorum, "every member")
	setMethod(api.BootNetwork)

	s.Must(machines["b3"].PowerOff())
	awaitSaying(s, api.ClusterQuorum, "without b3")
	boots := len(machines["b1"].Events(baresim.FirmwareBoot))
	s.Must(s.InstallHost(t.Context(), "b1", api.InstallRequest{}))
	if s.Settle(); !machines["b1"].IsOn() || len(machines["b1"].Events(baresim.FirmwareBoot)) != boots {
		t.Fatal("b1 was taken down while b3 is")
	}
	s.Must(machines["b3"].PowerOn())
	s.AwaitHost("b1", "has the image", func(h *api.Host) bool { return h.Status.OS != nil && h.Status.OS.Image == "second" })
}

func TestADeadHostIsReinstalledWithItsVolumes(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	machines := s.AddInstalled(2)
	s.CreateCluster("shop", 1, 1)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1, "repair": {"mode": "reinstall", "after": "0s"}}]}`)
	s.AwaitReason("shop", api.ReasonReady)
	worker := machines[workerOf(s)]
	if !worker.Host.AddVolume("shop/db") {
		t.Fatal("the worker takes no volume")
	}
	writing, release := worker.HoldAt(protocol.StepWriting)
	s.Must(worker.PowerOff())
	await(t, "the worker is being written to", writing)
	awaitSaying(s, api.ClusterRepaired, "is being reinstalled")
	release()
	s.AwaitReason("shop", api.ReasonReady)
	expectSystem(t, worker, managertest.Image, 2, "shop/db")
}

func TestAHostThatMusterDidNotInstallHoldsTheRollout(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	s.PatchSpec("shop", images(1, managertest.Image))
	if _, said := s.AwaitReason("shop", api.ReasonBlocked); !strings.Contains(said, "Muster has not installed it") || !strings.Contains(said, "`muster host replace h1`") {
		t.Errorf("the cluster says: %s", said)
	}
}

func TestRepairByReinstallWaitsForItsFormat(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	cluster.Spec.ControlPlane = api.HostGroup{Count: 1, Repair: api.Repair{Mode: api.RepairReinstall}}
	if _, err := s.Clusters(metav1.NamespaceDefault).Create(t.Context(), cluster, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("got %v", err)
	}
}
