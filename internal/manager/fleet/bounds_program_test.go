package fleet

import (
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func TestAProgramsNameCannotAddToACommand(t *testing.T) {
	for reported, want := range map[string]string{"kube-apiserver": "kube-apiserver", "etcd; reboot": "", "$(id)": "", "--config": ""} {
		if got := boundReport(&protocol.Report{Progress: &api.HostProgress{Program: reported}}).Progress.Program; got != want {
			t.Errorf("%q became %q, want %q", reported, got, want)
		}
	}
}
