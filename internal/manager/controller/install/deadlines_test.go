package install_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// A slow machine may need another attempt with so little time, so these tests count no boots.
const shortTimeout = 12 * time.Second

func TestEveryStepSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 2*shortTimeout)
	cuts := map[string]<-chan struct{}{}
	for name, step := range map[string]protocol.InstallStep{
		"choosing": protocol.StepChoosingDisk, "erasing": protocol.StepErasing, "writing": protocol.StepWriting, "configuring": protocol.StepConfiguring,
	} {
		cuts[name] = s.AddBare(name).CutPowerAt(step)
		s.Must(install(s, name, step == protocol.StepErasing))
	}
	// This one has its power back at once, and asks the network again. That is no second machine.
	returning := s.AddBare("returning")
	cuts["returning"] = returning.CutPowerAt(protocol.StepWriting)
	s.Must(install(s, "returning", false))
	<-cuts["returning"]
	s.Must(returning.PowerOn())
	for name, cut := range cuts {
		<-cut
		awaitInstalled(s, name)
	}
}

func TestAnInstallOutlivesItsManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 0)
	s.AddManager("m2")
	b := s.AddBare("b")
	writing, release := b.HoldAt(protocol.StepWriting)
	s.Must(install(s, "b", false))
	<-writing
	s.First.Kill()
	release()
	s.StartManager()
	awaitInstalled(s, "b")
	wantEvents(t, b, "firmware boot, written")
}

func TestAHostWhoseKexecHangsDoesWithout(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, shortTimeout)
	b := s.AddBare("b")
	b.SetKexecHangs(true)
	s.Must(install(s, "b", false))
	if awaitInstalled(s, "b"); !record.Installs.Get(s.Records(), "b").NoKexec {
		t.Fatal("the host would be given kexec again")
	}
	entering, release := b.HoldAt(protocol.StepEntering)
	defer release()
	s.Must(install(s, "b", false))
	<-entering
	if record.Installs.Get(s.Records(), "b").Order.Attempt.Kexec {
		t.Error("the installer uses kexec again")
	}
}

func TestOnlyTheNewSystemsReportMeansInstalled(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, shortTimeout)
	s.AddImage(baresim.BrokenImage)
	s.AddBare("b")
	s.Must(s.InstallHost(t.Context(), "b", api.InstallRequest{Image: baresim.BrokenImage}))
	if os := awaitFailure(s, "b", api.HostInstalling, "its agent did not report").Status.OS; os != nil {
		t.Errorf("the host has %+v", os)
	}
}

func TestADroppedOverrideIsNamed(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, shortTimeout)
	b := s.NewBare("b")
	b.Apply(api.HostSpec{BMC: b.ServeBMC(bmcsim.Quirks{DropsOverride: true})})
	s.Must(install(s, "b", false))
	host := awaitFailure(s, "b", api.HostInstalling, "the BMC did not boot the installer")
	wantEvents(t, b, "")
	said := map[string]string{"the condition": meta.FindStatusCondition(host.Status.Conditions, api.HostInstalled).Message}
	for event := range record.Events.All(s.Records()) {
		said[event.Reason] += event.Message
	}
	if !strings.Contains(said["PowerFailed"], "did not keep it") {
		t.Errorf("no administrator is told: %q", said)
	}
	for where, words := range said {
		if where != "PowerFailed" && strings.Contains(words, "the BMC at") {
			t.Errorf("%s, which others read, quotes the BMC: %s", where, words)
		}
	}
}

func TestTheWindowCloses(t *testing.T) {
	t.Parallel()
	s := managertest.NewBareSite(t, 2*time.Second)
	b := s.NewBare("b")
	b.Apply(api.HostSpec{Boot: api.HostBoot{MAC: b.MAC()}})
	s.Must(install(s, "b", false))
	awaitFailure(s, "b", api.HostInstalling, "did not report within 2s")
	s.Must(b.PowerOn())
	// This one has fetched its files in time.
	reportTo(s, protocol.InstallerReport{Secret: rand.Text(), MAC: b.MAC(), Facts: new(b.Host.Facts()), Uplink: protocol.Uplink{MACs: []string{b.MAC()}}})
	if s.Settle(); record.Installs.Get(s.Records(), "b").Installer != "" {
		t.Error("a machine that came late has the host")
	}
	wantEvents(t, b, "firmware boot")
}
