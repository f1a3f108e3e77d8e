package agents

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func TestWhoseTurnIsNext(t *testing.T) {
	host := func(name, architecture, group string) *api.Host {
		h := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if h.Status.Facts.Architecture = architecture; group != "" {
			h.Status.Claim = &api.HostClaim{Cluster: "default/shop", Group: group}
		}
		return h
	}
	hosts := []*api.Host{
		host("plane1", "amd64", api.ControlPlaneGroup), host("plane2", "amd64", api.ControlPlaneGroup),
		host("worker1", "amd64", "general"), host("worker2", "amd64", "general"), host("worker3", "amd64", "general"),
		host("idle", "amd64", ""), host("arm1", "arm64", ""), host("arm2", "arm64", ""),
	}
	for _, c := range []struct {
		title  string
		proven map[string]bool
		trying int
		want   []string
	}{
		{"one idle host of each architecture goes first", nil, 0, []string{"idle", "arm1"}},
		{"no other joins it", nil, 1, []string{"arm1"}},
		{"then several, with one control-plane host", map[string]bool{"amd64": true}, 0, []string{"idle", "arm1", "plane1", "worker1", "worker2"}},
		{"those on trial count", map[string]bool{"amd64": true}, 1, []string{"idle", "arm1", "worker1", "worker2"}},
	} {
		f := &fleet{upgrade: &record.AgentUpgrade{AtOnce: 5}, proven: c.proven, trying: hosts[:c.trying], ready: hosts[c.trying:]}
		if got := f.next(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.title, got, c.want)
		}
	}
}
