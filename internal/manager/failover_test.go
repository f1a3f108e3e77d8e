package manager_test

import (
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func TestClustersAreFinishedByTheManagersThatAreLeft(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2, m3 := s.AddManager("m2"), s.AddManager("m3")
	s.AddHosts(6)
	names := []string{"a", "b", "c"}
	for _, name := range names {
		s.CreateCluster(name, 1, 1)
	}
	s.First.Kill()
	s.Client = m3.Client
	for _, name := range names {
		s.AwaitReason(name, api.ReasonReady)
	}
	m2.Stop()
	s.AwaitMembers("m3*:3")
	s.DeleteCluster("b")
	s.AwaitMembers("m3*:2")
	s.CheckStore(4)
}

func TestPausedManagerWakesAndUndoesNothing(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	s.AddHosts(2)
	s.CreateCluster("old", 1, 1)
	s.AwaitReason("old", api.ReasonReady)

	s.First.Backend.Freeze()
	s.Client = m2.Client
	m2.AwaitLink("h1")
	m2.AwaitLink("h2")
	s.DeleteCluster("old")
	s.CreateCluster("new", 1, 1)
	before, _ := s.AwaitReason("new", api.ReasonReady)
	s.AwaitMembers("m2*:1")

	s.First.Backend.Heal()
	s.AwaitMembers("m1:0 m2*:1")
	s.Client = s.First.Client
	if after, _ := s.AwaitReason("new", api.ReasonReady); after.UID != before.UID || record.Clusters.Get(s.Records(), "default/old") != nil {
		t.Error("the old cluster is back")
	}
	s.CheckStore(2)
	wantNoSilence(t, s)
}

func TestManagerThatIsCutOffServesNothingStale(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	hosts, err := m2.Hosts().Watch(t.Context(), metav1.ListOptions{})
	s.Must(err)
	defer hosts.Stop()
	m2.Backend.Cut()
	s.Eventually("the watch ends", func() error {
		select {
		case <-hosts.ResultChan():
			return nil
		default:
			return errors.New("it is open")
		}
	})
	_, err = m2.Check(t.Context())
	wantError(t, err, "the store does not answer")
}

func TestReplicaWithAnEmptyDirectoryDisplacesItsOldSelf(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	old := s.AddManager("muster-1")
	s.AddHosts(2)
	s.CreateCluster("a", 1, 0)
	s.CreateCluster("b", 1, 0)
	s.AwaitMembers("m1*:1 muster-1:1")

	successor := s.AddManager("muster-1")
	if member := record.Members.Get(s.Records(), "muster-1"); member.Status.Address != successor.Address || len(member.Status.Clusters) != 1 {
		t.Errorf("the successor serves, and the Member is %+v", member.Status)
	}
	s.Eventually("the old self stops", func() error {
		if !old.Displaced.Load() {
			return errors.New("it runs")
		}
		return nil
	})
	s.Eventually("the successor has the release files", func() error { return lacksFile(s, successor, managertest.Version) })
}

func lacksFile(s *managertest.Site, m *managertest.Manager, version string) error {
	for _, file := range record.Releases.Get(s.Records(), version).Spec.Files {
		if err := blob.Dir(filepath.Join(m.Dir, "files")).Verify(file.Digest); err != nil {
			return err
		}
	}
	return nil
}

func TestReleaseOutlivesTheManagerThatTookIt(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2, m3 := s.AddManager("m2"), s.AddManager("m3")
	s.AddRelease("v1.35.0")
	s.First.Kill()
	s.Must(errors.Join(lacksFile(s, m2, "v1.35.0"), lacksFile(s, m3, "v1.35.0")))

	t.Log("a manager that lacks a file gets it for an agent")
	s.Must(os.RemoveAll(filepath.Join(m3.Dir, "files")))
	s.Client, s.Address = m3.Client, m3.Address
	machine := s.NewMachine("h1")
	machine.Config.Dial = dialOnly(m3.Address)
	machine.Start()
	s.AwaitHost("h1", "has fetched the Release", func(host *api.Host) bool { return host.Status.CachedRelease == "v1.35.0" })
}

func TestReleaseMayNameFilesThatAnotherManagerTook(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	files := record.Releases.Get(s.Records(), managertest.Version).Spec.Files
	s.Must(s.Releases().Delete(t.Context(), managertest.Version, metav1.DeleteOptions{}))
	m2 := s.AddManager("m2")
	release := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: managertest.Version}, Spec: api.ReleaseSpec{Files: files}}
	_, err := m2.Releases().Create(t.Context(), release, metav1.CreateOptions{})
	s.Must(err)
	s.Must(lacksFile(s, m2, managertest.Version))
}

func TestPowerWorksThroughAnyManagerAndAfterTheLeaderDies(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	var machine bmcsim.Switch
	emulator := bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: &machine})
	defer emulator.Close()
	server := httptest.NewServer(emulator)
	defer server.Close()
	_, err := s.Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, Data: map[string][]byte{"username": []byte("admin"), "password": []byte("secret")},
	}, metav1.CreateOptions{})
	s.Must(err)
	_, err = s.Hosts().Create(t.Context(), &api.Host{
		ObjectMeta: metav1.ObjectMeta{Name: "h1"},
		Spec:       api.HostSpec{BMC: &api.BMC{Address: server.URL, Credentials: api.SecretRef{Namespace: "default", Name: "bmc"}}},
	}, metav1.CreateOptions{})
	s.Must(err)

	for i, action := range []api.PowerAction{api.PowerActionOn, api.PowerActionCycle} {
		result, err := m2.Power(t.Context(), "h1", action)
		if s.Must(err); result.Power != api.PowerOn || machine.Boots() != i+1 {
			t.Fatalf("after %s the host is %s and has booted %d times", action, result.Power, machine.Boots())
		}
		s.First.Kill()
	}
}
