package install_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func configure(s *managertest.Site, spec string) {
	s.T.Helper()
	_, err := s.SiteConfigs().Patch(s.T.Context(), api.SiteConfigName, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	s.Must(err)
}

func TestOneBootFromBlankAndNoneAtAClaim(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	network, media := s.AddBare("network"), s.NewBare("media")
	media.Apply(api.HostSpec{BMC: media.ServeBMC(bmcsim.Quirks{})})
	s.Settle()
	for _, b := range []*managertest.Bare{network, media} {
		wantEvents(t, b, "")
		s.Must(install(s, b.Name, false))
		if os := awaitInstalled(s, b.Name).Status.OS; os.Image != managertest.Image || os.FirmwareBoots != 1 {
			t.Errorf("%s has %+v", b.Name, os)
		}
	}
	s.Eventually("the media is ejected", func() error {
		if media.HasMedia() {
			return errors.New("it is not")
		}
		return nil
	})
	s.CreateCluster("c", 1, 1)
	s.AwaitReason("c", api.ReasonReady)
	wantEvents(t, network, "firmware boot, written")
	wantEvents(t, media, "firmware boot, written")
	wantRefusal(t, install(s, "media", true), "is in cluster")
	wantRefusal(t, s.EraseHost(t.Context(), "media"), "is in cluster")

	// Its firmware asks the network first, and gets no offer.
	s.Must(errors.Join(network.PowerOff(), network.SetOverride(bmcsim.Network)))
	s.AwaitHost("network", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	s.Must(network.PowerOn())
	s.AwaitHost("network", "is back", managertest.IsConnected)
	wantEvents(t, network, "firmware boot, written, firmware boot")
}

func TestAFirstInstallErasesOnlyWhenTold(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddBare("b", twoDisks("a Ceph label")...)
	s.Must(install(s, "b", false))
	awaitFailure(s, "b", api.HostInstalling, "holds a Ceph label, and nothing was written")
	wantEvents(t, b, "firmware boot")
	s.Must(install(s, "b", true))
	if erased := awaitInstalled(s, "b").Status.LastErase; erased == nil || len(erased.Disks) != 2 || erased.Disks[1] != (api.ErasedDisk{Serial: "second", Method: api.EraseSanitize}) {
		t.Errorf("the last erase is %+v", erased)
	}
	wantEvents(t, b, "firmware boot, erased, erased, written")

	s.Must(s.EraseHost(t.Context(), "b"))
	s.AwaitHost("b", "is blank", func(h *api.Host) bool { return h.Status.Phase == api.HostPending && h.Status.OS == nil && !b.IsOn() })
	wantEvents(t, b, "firmware boot, erased, erased, written, firmware boot, erased, erased")

	s.AddHosts(1)
	wantRefusal(t, install(s, "h2", false), "a system that Muster did not install")
}

func TestAHostIsErasedAsItLeaves(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	good, bad := s.AddBare("good", twoDisks("")...), s.AddBare("bad", twoDisks("")...)
	for _, name := range []string{"good", "bad"} {
		s.Must(install(s, name, false))
		awaitInstalled(s, name)
	}
	configure(s, `{"hostReuse": "trust"}`)
	s.CreateCluster("trusted", 1, 1)
	s.AwaitReason("trusted", api.ReasonReady)
	s.DeleteCluster("trusted")
	s.AwaitPhase("good", api.HostAvailable)
	s.Settle()
	wantEvents(t, good, "firmware boot, written")

	configure(s, `{"hostReuse": "erase"}`)
	s.CreateCluster("c", 1, 1)
	s.AwaitReason("c", api.ReasonReady)
	oldKey := record.Identities.Get(s.Records(), "good").Key
	bad.ChangeDisk("second", func(d *baresim.Disk) { d.FailsToErase = true })
	erasing, release := good.HoldAt(protocol.StepErasing)
	s.DeleteCluster("c")
	<-erasing
	s.CreateCluster("next", 1, 0)
	if s.AwaitPhase("good", api.HostErasing).Status.LastServed == nil {
		t.Error("the host is clear before it is erased")
	}
	if awaitFailure(s, "bad", api.HostQuarantined, "disk second").Status.LastServed == nil {
		t.Error("a host is clear although a disk was not erased")
	}
	if s.Settle(); len(s.HostsOf("next")) > 0 {
		t.Fatalf("a cluster was given %v", s.HostsOf("next"))
	}
	release()
	s.AwaitReason("next", api.ReasonReady)
	wantEvents(t, good, "firmware boot, written, firmware boot, erased, erased, written")
	if host := s.AwaitPhase("good", api.HostClaimed); host.Status.LastServed != nil || record.Identities.Get(s.Records(), "good").Key == oldKey {
		t.Errorf("the host still has its key, or its last tenant %+v", host.Status.LastServed)
	}

	wantRefusal(t, install(s, "bad", false), "--erase")
	wantRefusal(t, s.CancelInstall(t.Context(), "bad"), "stays in quarantine")
	bad.ChangeDisk("second", func(d *baresim.Disk) { d.FailsToErase = false })
	s.Must(install(s, "bad", true))
	if served := awaitInstalled(s, "bad").Status.LastServed; served != nil {
		t.Errorf("the erased host has served %+v", served)
	}
}

func TestDiscoveryWritesNothing(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.NewBare("unknown")
	s.Must(b.PowerOn())
	s.Settle()
	if hosts, err := s.Hosts().List(t.Context(), metav1.ListOptions{}); err != nil || len(hosts.Items) > 0 {
		t.Fatalf("without discover, the hosts are %v: %v", hosts, err)
	}
	configure(s, `{"provisioning": {"discover": true}}`)
	name := "m-" + strings.ReplaceAll(b.MAC(), ":", "")
	s.AwaitHost(name, "is discovered", func(h *api.Host) bool { return h.Status.Phase == api.HostDiscovered && len(h.Status.Facts.Disks) == 1 })
	wantRefusal(t, install(s, name, true), "host accept")
	wantRefusal(t, s.EraseHost(t.Context(), name), "host accept")
	s.Must(s.AcceptDiscovered(t.Context(), name))
	s.AwaitPhase(name, api.HostPending)
	s.Settle()
	wantEvents(t, b, "firmware boot")
	s.Must(install(s, name, false))
	awaitInstalled(s, name)
	wantEvents(t, b, "firmware boot, written")
}

func TestASecondClaimantQuarantinesTheHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddBare("b")
	writing, release := b.HoldAt(protocol.StepWriting)
	defer release()
	s.Must(install(s, "b", false))
	<-writing
	twin := b.Twin()
	s.Must(twin.PowerOn())
	awaitFailure(s, "b", api.HostQuarantined, "two machines claimed")
	release()
	s.Settle()
	if wantEvents(t, twin, "firmware boot"); record.Identities.Get(s.Records(), "b") != nil {
		t.Error("one of the two has the host's identity")
	}
}

func TestAnotherHostsMachineIsNotWrittenTo(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddInstalled(1)["b1"]
	_, err := s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "same"}, Spec: api.HostSpec{Boot: api.HostBoot{MAC: b.MAC()}}}, metav1.CreateOptions{})
	wantRefusal(t, err, `host "b1" has the card`)

	// A second address of the same BMC, as when one row has its name and another its IP address.
	_, err = s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "alias"}, Spec: api.HostSpec{BMC: b.ServeBMC(bmcsim.Quirks{})}}, metav1.CreateOptions{})
	s.Must(err)
	s.Must(install(s, "alias", true))
	awaitFailure(s, "alias", api.HostErasing, "cards of host b1")
	if wantEvents(t, b, "firmware boot, written"); !b.IsOn() {
		t.Error("the other host was switched off")
	}
}

func TestARestoreDropsOrders(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.NewBare("b")
	b.Apply(api.HostSpec{Boot: api.HostBoot{MAC: b.MAC()}})
	s.Must(install(s, "b", true))
	awaitAttempt(s, "b", func(a record.Attempt) bool { return a.Stage == record.StageBooting })
	stream, err := s.Backup(t.Context())
	s.Must(err)
	defer stream.Close()
	saved, err := backup.Read(stream)
	s.Must(err)
	s.StopManager()
	key, err := manager.ReadKey(filepath.Join(s.First.Dir, manager.KeyFileName))
	s.Must(err)
	image, err := saved.NextEpoch(key, time.Now())
	s.Must(err)
	s.Backend = memkv.New()
	s.First.Backend = s.Backend
	s.Must(store.Import(t.Context(), s.Backend, image))
	s.StartManager()
	if order := record.Installs.Get(s.Records(), "b").Order; order != nil {
		t.Errorf("the restored site has the order %+v", order)
	}
	wantRefusal(t, install(s, "b", true), "restore review")
}
