package jumphost_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

var key = "SHA256:" + strings.Repeat("a", 43)

type countingSwitch struct {
	bmcsim.Switch
	cuts atomic.Int32
}

func (s *countingSwitch) PowerOff() error {
	s.cuts.Add(1)
	return s.Switch.PowerOff()
}

func addBMC(s *managertest.Site, host string) (*countingSwitch, *httptest.Server) {
	machine := &countingSwitch{}
	s.Must(machine.PowerOn())
	emulator := bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: machine})
	server := httptest.NewServer(emulator)
	s.T.Cleanup(func() { server.Close(); emulator.Close() })
	_, err := s.Secrets(metav1.NamespaceDefault).Create(s.T.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: host}, Data: map[string][]byte{"username": []byte("admin"), "password": []byte("secret")},
	}, metav1.CreateOptions{})
	s.Must(err)
	patch := fmt.Sprintf(`{"spec":{"bmc":{"address":"redfish+%s","credentials":{"namespace":"default","name":%q}}}}`, server.URL, host)
	_, err = s.Hosts().Patch(s.T.Context(), host, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	s.Must(err)
	return machine, server
}

func TestAJumpHostReachesItsOwnClusterAndLearnsNothingOfBMCs(t *testing.T) {
	s := managertest.NewSite(t)
	machines := s.AddHosts(4)
	s.CreateCluster("shop", 1, 1)
	s.CreateCluster("bank", 1, 0)
	s.PatchSpec("shop", `{"jumpHost":{"authorizedKeys":["`+publicKey+`"]}}`)
	s.AwaitReason("shop", api.ReasonReady)
	s.AwaitReason("bank", api.ReasonReady)
	roles := map[string]string{}
	for name := range machines {
		role := "free"
		if claim := s.AwaitHost(name, "is connected", managertest.IsConnected).Status.Claim; claim != nil {
			role = claim.Cluster + " " + claim.Group
		}
		roles[role] = name
	}
	front, worker := roles["default/shop "+api.ControlPlaneGroup], roles["default/shop general"]
	foreign, free := roles["default/bank "+api.ControlPlaneGroup], roles["free"]
	as := func(host string) agent.JumpManager {
		return agent.JumpManager{DataDir: machines[host].Config.DataDir, Log: slog.New(slog.DiscardHandler)}
	}
	workerPower, workerBMC := addBMC(s, worker)
	foreignPower, _ := addBMC(s, foreign)

	hosts, err := as(front).Hosts(t.Context())
	s.Must(err)
	if len(hosts) != 2 || !slices.Equal([]string{hosts[0].Name, hosts[1].Name}, s.HostsOf("shop")) {
		t.Errorf("the list is %+v", hosts)
	}
	for _, c := range []struct{ caller, host, key, refusal string }{
		{front, foreign, key, "has no host"},
		{front, free, key, "has no host"},
		{front, "h9", key, "has no host"},
		{front, front, key, "has no BMC"},
		{front, worker, "me\x1b[2J", "fingerprint"},
		{worker, worker, key, "not the jump host"},
		{foreign, foreign, key, "not the jump host"},
		{free, worker, key, "not the jump host"},
	} {
		if _, err := as(c.caller).Reboot(t.Context(), protocol.Reboot{Host: c.host, Key: c.key}); err == nil || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s rebooting %s: wanted %q, got %v", c.caller, c.host, c.refusal, err)
		}
	}
	if _, err := as(worker).Hosts(t.Context()); err == nil {
		t.Error("a worker could list the hosts")
	}

	_, err = as(front).Reboot(t.Context(), protocol.Reboot{Host: worker, Key: key})
	s.Must(err)
	if workerPower.cuts.Load() != 1 || !workerPower.IsOn() || foreignPower.cuts.Load() != 0 {
		t.Errorf("the worker's power was cut %d times, and the other cluster's %d", workerPower.cuts.Load(), foreignPower.cuts.Load())
	}
	events, err := s.Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	s.Must(err)
	orders := slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.Reason != "RebootOrdered" })
	if len(orders) != 1 || orders[0].InvolvedObject.Name != "shop" || !strings.Contains(orders[0].Message, key) {
		t.Errorf("the events are %+v", orders)
	}

	workerBMC.Close()
	_, err = as(front).Reboot(t.Context(), protocol.Reboot{Host: worker, Key: key})
	if err == nil || !strings.Contains(err.Error(), "was not rebooted") || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("with the BMC down, wanted a failure that names no address; got %v", err)
	}
}
