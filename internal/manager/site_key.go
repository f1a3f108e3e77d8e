package manager

import (
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/peer"
	"github.com/muster/muster/internal/manager/rekey"
	"github.com/muster/muster/internal/manager/route"
)

func (p *parts) newKeyManager(peers *peer.Client) *rekey.Manager {
	return &rekey.Manager{
		Name: p.Name, Store: p.records, Backend: p.Backend, KeepsHistory: p.KeepsHistory, File: &rekey.File{Path: p.Dir.KeyFile, Own: p.Dir.ownsKeyFile()},
		Backups: p.Dir.backups(), Peers: peers, Call: p.fleet.Call, Log: p.Log,
	}
}

func (p *parts) siteKeyRoutes(admins, _, open route.Mux) {
	p.keys.Register(admins, open, p.site.PeersOnly)
}

func (p *parts) siteKeyLoops(term membership.Term) []*controller.Loop {
	loops := []*controller.Loop{controller.NewLoop("key-file", 1, &rekey.Holder{Manager: p.keys})}
	if !term.Leader {
		return loops
	}
	return append(loops, controller.NewLoop("encryption-key", 1, &rekey.Leader{Manager: p.keys}).For(term.Site()))
}
