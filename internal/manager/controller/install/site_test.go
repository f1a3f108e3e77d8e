package install_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func install(s *managertest.Site, host string, erase bool) error {
	return s.InstallHost(s.T.Context(), host, api.InstallRequest{Erase: erase})
}

func patchHost(s *managertest.Site, name, spec string) {
	s.T.Helper()
	_, err := s.Hosts().Patch(s.T.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	s.Must(err)
}

// reportTo speaks as an installer, and returns the order that it gets.
func reportTo(s *managertest.Site, report protocol.InstallerReport) *protocol.InstallOrder {
	s.T.Helper()
	body, _ := json.Marshal(report)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Post("https://"+s.First.Address+protocol.InstallerPath, "application/json", bytes.NewReader(body))
	s.Must(err)
	defer response.Body.Close()
	var plan protocol.InstallerPlan
	if s.Must(json.NewDecoder(response.Body).Decode(&plan)); response.StatusCode != http.StatusOK {
		s.T.Fatalf("the report is answered with %s", response.Status)
	}
	return plan.Order
}

// restore takes a backup of the site, and starts the manager on that.
func restore(s *managertest.Site) {
	s.T.Helper()
	stream, err := s.Backup(s.T.Context())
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
	s.Must(store.Import(s.T.Context(), s.Backend, image))
	s.StartManager()
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("the answer is %v, want a refusal with %q", err, words)
	}
}

func awaitInstalled(s *managertest.Site, name string) *api.Host {
	s.T.Helper()
	return s.AwaitHost(name, "is installed", func(h *api.Host) bool {
		return h.Status.Phase == api.HostAvailable && meta.IsStatusConditionTrue(h.Status.Conditions, api.HostInstalled)
	})
}

func awaitFailure(s *managertest.Site, name string, phase api.HostPhase, words string) *api.Host {
	s.T.Helper()
	return s.AwaitHost(name, "has failed with "+words, func(h *api.Host) bool {
		c := meta.FindStatusCondition(h.Status.Conditions, api.HostInstalled)
		return c != nil && c.Reason == api.ReasonInstallFailed && strings.Contains(c.Message, words) && h.Status.Phase == phase
	})
}

func awaitAttempt(s *managertest.Site, name string, met func(record.Attempt) bool) {
	s.T.Helper()
	s.Eventually("the attempt gets there", func() error {
		if order := record.EditInstall(s.Records(), name).Order; order == nil || !met(order.Attempt) {
			return fmt.Errorf("the order is %+v", order)
		}
		return nil
	})
}

// wantEvents checks all that a machine's firmware and disks have been through. Disks are erased at once, so their names are left out.
func wantEvents(t *testing.T, b *managertest.Bare, want string) {
	t.Helper()
	var got []string
	for _, event := range b.Events(baresim.FirmwareBoot, baresim.Erased, baresim.Written) {
		got = append(got, string(event.Kind))
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("%s has been through %q, want %q", b.Name, strings.Join(got, ", "), want)
	}
}

func twoDisks(secondHolds string) []baresim.Disk {
	disks := []baresim.Disk{baresim.NewDisk("first"), baresim.NewDisk("second")}
	disks[1].Holds = secondHolds
	return disks
}
