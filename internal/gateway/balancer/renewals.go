package balancer

import (
	"os"
	"time"
)

func (b *balancer) followRenewals() {
	content, err := os.ReadFile(b.current.RenewalsFile)
	if err != nil || string(content) == b.renewals {
		return
	}
	if b.renewals != "" {
		b.log.Info("the clients have new certificates, and will be made to connect again")
		time.AfterFunc(b.timing.reread, b.pool.cutAll)
	}
	b.renewals = string(content)
}

func (p *pool) cutAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.backends {
		b.Cut()
	}
}
