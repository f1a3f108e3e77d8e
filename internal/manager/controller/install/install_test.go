package install_test

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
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

func TestADiskThatTheInstallerCannotFindQuarantinesTheHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddBare("b", twoDisks("")...)
	s.Must(install(s, "b", false))
	awaitInstalled(s, "b")
	s.CreateCluster("c", 1, 0)
	s.AwaitReason("c", api.ReasonReady)
	b.ChangeDisk("second", func(d *baresim.Disk) { d.Hidden = true })
	s.DeleteCluster("c")
	if awaitFailure(s, "b", api.HostQuarantined, "cannot find second").Status.LastServed == nil {
		t.Error("the host is clear although a disk was not erased")
	}
	s.Must(install(s, "b", true))
	if erased := awaitInstalled(s, "b").Status.LastErase; len(erased.Disks) != 1 {
		t.Errorf("the last erase is %+v", erased)
	}
}

func TestACorrectedBMCSparesTheWrongMachine(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	wrong, right := s.AddBare("b", twoDisks("someone's data")...), s.NewBare("right", twoDisks("")...)
	s.Must(install(s, "b", false))
	awaitFailure(s, "b", api.HostInstalling, "holds someone's data")
	patchHost(s, "b", `{"bmc": {"address": "`+right.ServeBMC(bmcsim.Quirks{}).Address+`"}}`)
	s.Must(install(s, "b", true))
	awaitInstalled(s, "b")
	wantEvents(t, wrong, "firmware boot")
	wantEvents(t, right, "firmware boot, erased, erased, written")
}

func TestAnIPMIHostNeedsItsMACBeforeItsPowerIsCut(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	s.NewBare("b").Apply(api.HostSpec{BMC: &api.BMC{Address: "ipmi://127.0.0.1:1", Credentials: api.SecretRef{Namespace: metav1.NamespaceDefault, Name: "bmc"}}})
	wantRefusal(t, install(s, "b", false), "Set its spec.boot.mac")
}

func TestAMACAloneTakesNoAttempt(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	// The machine that the BMC starts never asks to boot, as one that is still testing its memory.
	power, mac := &bmcsim.Switch{}, s.NewBare("b").MAC()
	bmc := httptest.NewServer(bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: power, Firmware: power, MACs: []string{mac}, Quirks: bmcsim.Quirks{NoMedia: true}}))
	defer bmc.Close()
	spec := api.HostSpec{BMC: &api.BMC{Address: "redfish+" + bmc.URL, Credentials: api.SecretRef{Namespace: metav1.NamespaceDefault, Name: "bmc"}}}
	_, err := s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "b"}, Spec: spec}, metav1.CreateOptions{})
	s.Must(errors.Join(err, install(s, "b", false)))
	awaitAttempt(s, "b", func(a record.Attempt) bool { return a.Stage == record.StageBooting })

	report := protocol.InstallerReport{Secret: rand.Text(), MAC: mac, Facts: &api.HostFacts{}}
	if order := reportTo(s, report); order != nil {
		t.Fatalf("a report without the boot's token gets %+v", order)
	}
	if report.Token = record.Installs.Get(s.Records(), "b").Order.Attempt.Token; reportTo(s, report) == nil {
		t.Error("a report with the token gets no order")
	}
}

func TestAWaitingInstallerInstallsNoOutdatedNetwork(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.NewBare("b")
	b.Apply(api.HostSpec{Boot: api.HostBoot{MAC: b.MAC()}, Network: api.HostUplink{VLAN: 40}})
	s.Must(install(s, "b", false))
	awaitAttempt(s, "b", func(a record.Attempt) bool { return a.Stage == record.StageBooting })
	report := protocol.InstallerReport{Secret: rand.Text(), MAC: b.MAC(), Facts: new(b.Host.Facts()), Uplink: protocol.Uplink{MACs: []string{b.MAC()}}}
	if order := reportTo(s, report); order != nil {
		t.Fatalf("an installer that booted without the VLAN gets %+v", order)
	}
	if report.Uplink.VLAN = 40; reportTo(s, report) == nil {
		t.Error("an installer that booted with the VLAN gets no order")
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

func TestABMCsPassingFaultCutsNoOtherHostsPower(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, time.Minute)
	b := s.AddInstalled(1)["b1"]
	spec := api.HostSpec{BMC: b.ServeBMC(bmcsim.Quirks{}), Boot: api.HostBoot{Method: api.BootNetwork, MAC: "02:00:00:00:aa:01"}}
	emulator, err := url.Parse(strings.TrimPrefix(spec.BMC.Address, "redfish+"))
	s.Must(err)
	var failed atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/EthernetInterfaces") && !failed.Swap(true) {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		httputil.NewSingleHostReverseProxy(emulator).ServeHTTP(w, r)
	}))
	defer front.Close()
	spec.BMC.Address = "redfish+" + front.URL
	s.NewBare("alias").Apply(spec)
	s.Must(install(s, "alias", true))
	awaitFailure(s, "alias", api.HostErasing, "cards of host b1")
	if wantEvents(t, b, "firmware boot, written"); !failed.Load() || !b.IsOn() {
		t.Error("the other host was switched off")
	}
}

func TestAMistypedImageHoldsUpNoErase(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddInstalled(1)["b1"]
	s.CreateCluster("c", 1, 0)
	s.AwaitReason("c", api.ReasonReady)
	configure(s, `{"provisioning": {"image": "frist"}}`)
	s.DeleteCluster("c")
	s.AwaitHost("b1", "is erased and installed", func(h *api.Host) bool { return h.Status.LastErase != nil && h.Status.Phase == api.HostAvailable })
	if image := b.Disks()[0].Image; image != managertest.Image {
		t.Errorf("it has the image %q", image)
	}
}

func TestARestoreDropsOrders(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.NewBare("b")
	b.Apply(api.HostSpec{Boot: api.HostBoot{MAC: b.MAC()}})
	s.Must(install(s, "b", true))
	awaitAttempt(s, "b", func(a record.Attempt) bool { return a.Stage == record.StageBooting })
	restore(s)
	if order := record.Installs.Get(s.Records(), "b").Order; order != nil {
		t.Errorf("the restored site has the order %+v", order)
	}
	wantRefusal(t, install(s, "b", true), "restore review")
}

func TestARestoreDropsTheOrderToGiveUpRootData(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	b := s.AddInstalled(1)["b1"]
	s.AddImage("second")
	s.CreateCluster("c", 1, 0)
	s.AwaitReason("c", api.ReasonReady)
	b.Host.AddRootVolume("c/scratch")
	s.PatchSpec("c", `{"controlPlane": {"image": "second"}}`)
	s.AwaitReason("c", api.ReasonHoldsData)
	writing, release := b.HoldAt(protocol.StepWriting)
	defer release()
	s.Must(s.EraseHostVolumes(t.Context(), "b1"))
	<-writing
	givenUp := func() bool {
		_, claim := record.HolderOf(s.Records(), "b1")
		return claim.Reinstall.GivenUp
	}
	before := givenUp()
	if restore(s); !before || givenUp() {
		t.Errorf("the data was given up: %t, and is: %t", before, givenUp())
	}
}
