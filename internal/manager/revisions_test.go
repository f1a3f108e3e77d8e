package manager_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/release"
)

// addFiles is `muster release add` of the site's first files, with another etcd or a containerd where a version is given.
func addFiles(s *managertest.Site, version, architecture, etcd, containerd string) string {
	var files []release.File
	versions, dir := map[string]string{"etcd": etcd, "containerd": containerd}, s.T.TempDir()
	for _, name := range append(api.RequiredPrograms(), "containerd") {
		if name == "containerd" && containerd == "" {
			continue
		}
		s.Must(os.WriteFile(filepath.Join(dir, name), []byte(name+" "+cmp.Or(versions[name], managertest.Version)), 0o600))
		file, err := release.Describe(name, filepath.Join(dir, name))
		s.Must(err)
		file.Architecture, file.Version = architecture, versions[name]
		files = append(files, file)
	}
	added, err := release.Add(s.T.Context(), s.Client, version, files, io.Discard)
	if err != nil {
		return err.Error()
	}
	return added.Name + " " + added.Outcome
}

func wantPart(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func tryPatch(s *managertest.Site, spec string) error {
	_, err := s.Clusters(metav1.NamespaceDefault).Patch(s.T.Context(), "shop", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
	return err
}

func TestOtherFilesBecomeTheNextRevision(t *testing.T) {
	t.Parallel()
	const version = managertest.Version
	s, other := managertest.NewSiteAtFormat(t, 1), map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	wantPart(t, addFiles(s, version, runtime.GOARCH, "", ""), version+" unchanged")
	wantPart(t, addFiles(s, version, runtime.GOARCH, "v3.7.4", ""), "needs format 2")
	wantPart(t, addFiles(s, "v1.35.0", runtime.GOARCH, "v3.7.4", ""), "v1.35.0 created")
	wantPart(t, addFiles(s, "v1.35.0", runtime.GOARCH, "v3.7.4", ""), "v1.35.0 unchanged")

	s.RaiseFormat()
	wantPart(t, addFiles(s, "v1.35.0", runtime.GOARCH, "v3.7.4", ""), "v1.35.0 configured")
	wantPart(t, record.Releases.Get(s.Records(), "v1.35.0").Spec.Versions.Etcd, "v3.7.4")
	wantPart(t, addFiles(s, version, runtime.GOARCH, "v3.7.4", "v2.3.7"), version+"-r2 created")
	wantPart(t, addFiles(s, version, other, "v3.7.4", "v2.3.7"), version+"-r2 configured")
	wantPart(t, addFiles(s, version, runtime.GOARCH, "", ""), version+" unchanged")
	wantPart(t, addFiles(s, version+"-r2", runtime.GOARCH, "v3.7.4", "v2.3.8"), "never changes")
	wantPart(t, addFiles(s, version, runtime.GOARCH, "v3.7.4", "v2.3.8"), version+"-r3 created")

	future := record.Releases.Get(s.Records(), version).DeepCopy()
	future.ObjectMeta = metav1.ObjectMeta{Name: "v1.99.0"}
	_, err := s.Releases().Create(t.Context(), future, metav1.CreateOptions{})
	wantPart(t, err, "has settings for")
}

func TestAClusterMovesToARevisionOnlyWhenTold(t *testing.T) {
	t.Parallel()
	const version = managertest.Version
	s := managertest.NewSite(t)
	var drained atomic.Bool
	for _, machine := range s.AddHosts(4) {
		machine.OnPlan(func(node *protocol.Node) string {
			if node.Steward != nil && len(node.Steward.Orders.Drain) > 0 {
				drained.Store(true)
			}
			return ""
		})
	}
	s.CreateCluster("shop", 1, 2)
	s.PatchSpec("shop", `{"version": "`+version+`"}`)
	runs := func(name, want string) {
		t.Helper()
		s.Eventually(name+" runs "+want, func() error {
			if cluster, _ := s.AwaitReason(name, api.ReasonReady); cluster.Status.Version != want || cluster.Status.UpgradingTo != "" {
				return fmt.Errorf("its status is %+v", cluster.Status)
			}
			return nil
		})
	}
	// move returns whether any node was drained on the way.
	move := func(to string) bool {
		t.Helper()
		drained.Store(false)
		s.PatchSpec("shop", `{"version": "`+to+`"}`)
		runs("shop", to)
		return drained.Load()
	}
	runs("shop", version)
	addFiles(s, version, runtime.GOARCH, "v3.7.4", "v2.3.7")
	s.CreateCluster("later", 1, 0)
	runs("later", version+"-r2")
	addFiles(s, version, runtime.GOARCH, "v3.7.4", "v2.3.8")
	s.Settle()
	runs("shop", version)
	runs("later", version+"-r2")

	if !move(version + "-r2") {
		t.Error("the nodes left their own containerd without a drain")
	}
	if move(version + "-r3") {
		t.Error("the nodes were drained for a patch of containerd")
	}
	t.Log("the tenant's file, which names no revision, is applied again")
	s.PatchSpec("shop", `{"version": "`+version+`"}`)
	s.Settle()
	runs("shop", version+"-r3")

	wantPart(t, s.Releases().Delete(t.Context(), version+"-r3", metav1.DeleteOptions{}), "default/shop")
	wantPart(t, s.Releases().Delete(t.Context(), version+"-r2", metav1.DeleteOptions{}), "default/later")
	s.Must(s.Releases().Delete(t.Context(), version, metav1.DeleteOptions{}))

	t.Log("an older etcd is refused at once, and also if its Release comes later")
	wantPart(t, addFiles(s, version, runtime.GOARCH, "v3.6.4", "v2.3.8"), "-r4 created")
	wantPart(t, tryPatch(s, `{"version": "`+version+`-r4"}`), "etcd cannot go back")
	s.PatchSpec("shop", `{"version": "`+version+`-r5"}`)
	addFiles(s, version, runtime.GOARCH, "v3.5.26", "v2.3.8")
	awaitWords(s, api.ClusterRolledOut, "etcd cannot go back")
	if allocation, _ := record.HolderOf(s.Records(), s.HostsOf("shop")[0]); allocation.Version != version+"-r3" {
		t.Errorf("the cluster is on its way to %s", allocation.Version)
	}
}

// oldEtcd has an etcd of a Release that says no version, and that is too old for the second revision's.
type oldEtcd struct{ *simulated.Host }

func (oldEtcd) StepOf(_ context.Context, plan *protocol.Node, program string) (*hostos.Step, error) {
	if program != "etcd" || !strings.HasSuffix(plan.Release.Version, "-r2") {
		return nil, nil
	}
	return &hostos.Step{From: "v3.5.21", To: "v3.7.4"}, nil
}

func TestTheAdviceOfAnAgentThatRefusesAnEtcdCanBeFollowed(t *testing.T) {
	t.Parallel()
	const version = managertest.Version
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	machine.StopAgent()
	machine.Config.OS = oldEtcd{machine.Host}
	machine.Start()
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	addFiles(s, version, runtime.GOARCH, "v3.7.4", "")
	addFiles(s, version, runtime.GOARCH, "v3.6.4", "")

	s.PatchSpec("shop", `{"version": "`+version+`-r2"}`)
	s.AwaitHost("h1", "refuses", func(h *api.Host) bool {
		return h.Status.Progress != nil && strings.Contains(h.Status.Progress.Problem, "cannot skip")
	})
	s.PatchSpec("shop", `{"version": "`+version+`-r3"}`)
	s.Eventually("the cluster runs the etcd in between", func() error {
		if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Status.Version != version+"-r3" {
			return fmt.Errorf("its status is %+v", cluster.Status)
		}
		return nil
	})
}

func TestASnapshotFindsARevisionThatCanTakeIt(t *testing.T) {
	t.Parallel()
	const version = managertest.Version
	s := managertest.NewSite(t)
	s.AddHosts(1)
	comesBackOn := func(want string) {
		t.Helper()
		bringBack(s, "")
		if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Status.Version != want {
			t.Fatalf("it came back on %s, not %s", cluster.Status.Version, want)
		}
	}
	addFiles(s, version, runtime.GOARCH, "v3.7.3", "")
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	addFiles(s, version, runtime.GOARCH, "v3.7.4", "")
	s.DeleteCluster("shop")
	comesBackOn(version + "-r2")

	s.DeleteCluster("shop")
	s.Must(s.Releases().Delete(t.Context(), version+"-r2", metav1.DeleteOptions{}))
	comesBackOn(version + "-r3")

	snapshot := takeSnapshot(s)
	s.DeleteCluster("shop")
	addFiles(s, version, runtime.GOARCH, "v3.6.4", "")
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	wantPart(t, s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", api.RestoreRequest{Snapshot: snapshot.Name}), "etcd cannot go back")
}
