package manager

import (
	"context"
	"crypto/x509"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/pki"
)

const (
	renewKubeconfig = 30 * 24 * time.Hour
	retryKubeconfig = 10 * time.Second
)

// keepKubeconfig writes admin.kubeconfig afresh as soon as its certificate is revoked or its CA is replaced,
// or it turns out to be dated ahead, and otherwise long before its year is over.
func (p *parts) keepKubeconfig(ctx context.Context) {
	for ctx.Err() == nil {
		if written := certificateIn(p.Dir.Kubeconfig()); written != nil {
			minute, cancel := context.WithTimeout(ctx, time.Minute)
			p.site.AwaitStale(minute, written)
			age, isCurrent := time.Since(written.NotBefore), minute.Err() != nil
			if cancel(); isCurrent && (0 <= age && age < renewKubeconfig || p.clock.Check() != nil) {
				continue
			}
		}
		if ctx.Err() != nil {
			return
		}
		_ = wait.PollUntilContextCancel(ctx, retryKubeconfig, true, func(context.Context) (bool, error) {
			err := p.Dir.writeKubeconfig(p.site, p.Advertise)
			if err != nil {
				p.Log.Warn("cannot renew the administrator's kubeconfig; trying again", "error", err)
			}
			return err == nil, nil
		})
	}
}

// certificateIn returns nil for a kubeconfig that is missing or damaged.
func certificateIn(path string) *x509.Certificate {
	if config, err := clientcmd.LoadFromFile(path); err == nil {
		for _, user := range config.AuthInfos {
			certificate, _ := pki.ParseCertificate(string(user.ClientCertificateData))
			return certificate
		}
	}
	return nil
}
