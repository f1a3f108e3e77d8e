//go:build linux

package linux

import (
	"context"

	"github.com/muster/muster/internal/kubeconf"
)

// kubeletIsWell restarts a kubelet whose certificate has been renewed. Its pods run on.
func (r *run) kubeletIsWell(p *probes) check {
	alive := p.get(kubeconf.KubeletHealthURL)
	return func(ctx context.Context) error {
		if r.certificates.KubeletMustRestart(ctx) {
			r.Log.Info("restarting the kubelet for its new certificate")
			_ = r.programs.Stop(ctx, "kubelet")
		}
		return alive(ctx)
	}
}
