package manager

import (
	"context"
	"time"
)

// keepKubeconfig writes admin.kubeconfig afresh long before its year is over, for a manager that is never restarted.
func (p *parts) keepKubeconfig(ctx context.Context) {
	ticker := time.NewTicker(30 * 24 * time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := p.Dir.writeKubeconfig(p.site, p.Advertise); err != nil {
			p.Log.Warn("cannot renew the administrator's kubeconfig", "error", err)
		}
	}
}
