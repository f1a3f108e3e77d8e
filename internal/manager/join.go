package manager

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership/joining"
	"github.com/muster/muster/internal/manager/route"
)

func listServers(r *http.Request, group kv.Group) ([]kv.Server, error) {
	return group.Members(r.Context())
}

func removeServer(r *http.Request, group kv.Group) ([]kv.Server, error) {
	if name := r.URL.Query().Get("name"); name != "" {
		return group.Remove(r.Context(), name)
	}
	return nil, route.Errorf(http.StatusBadRequest, "give the member's name or address")
}

func (p *parts) createManagerToken(r *http.Request, request api.TokenRequest) (api.Token, error) {
	if request.TTL.Duration < 0 {
		return api.Token{}, route.Errorf(http.StatusBadRequest, "the ttl %s is negative", request.TTL.Duration)
	}
	return p.site.CreateManagerToken(r.Context(), cmp.Or(request.TTL.Duration, time.Hour))
}

func (p *parts) groupRoute(serve func(*http.Request, kv.Group) ([]kv.Server, error)) http.Handler {
	return route.JSON(func(r *http.Request, _ route.None) ([]kv.Server, error) {
		group, embedded := p.Backend.(kv.Group)
		if !embedded {
			return nil, route.Errorf(http.StatusConflict, "this site's store is not embedded, so its managers are no members of it; a manager leaves by being stopped")
		}
		members, err := serve(r, group)
		return members, withStatus(err)
	})
}

func (p *parts) welcome(r *http.Request, request joining.Request) (joining.Welcome, error) {
	if err := p.site.CheckManagerToken(r.Context(), request.Token); err != nil {
		return joining.Welcome{}, err
	}
	// The file has the keys in their order, which a restore goes by. The key in use goes along even if the file has lost it.
	keys, _ := ReadKey(p.Dir.KeyFile)
	welcome := joining.Welcome{EncryptionKey: p.records.Keys().Newest().With(keys)}
	switch group, embedded := p.Backend.(kv.Group); {
	case embedded && request.Address == "":
		return joining.Welcome{}, route.Errorf(http.StatusConflict, "this site's store is embedded in its managers; leave out --store")
	case !embedded && request.Address != "":
		return joining.Welcome{}, route.Errorf(http.StatusConflict, "this site's store is not embedded; give the --store that its other managers have")
	case embedded:
		if request.Name == "" || !isHostPort(request.Address) {
			return joining.Welcome{}, route.Errorf(http.StatusBadRequest, "a manager needs a --name, and an --advertise that is HOST:PORT")
		}
		invitation, err := group.Admit(r.Context(), request.Name, request.Address)
		if err != nil {
			return joining.Welcome{}, withStatus(err)
		}
		welcome.Invitation = &invitation
	}
	p.Log.Info("a manager is joining", "name", request.Name, "from", r.RemoteAddr)
	return welcome, nil
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	parsed, malformed := url.Parse("https://" + address)
	return err == nil && malformed == nil && host != "" && port != "" && parsed.Host == address
}

func withStatus(err error) error {
	refusal, refused := errors.AsType[*kv.Refusal](err)
	switch {
	case !refused:
		return err
	case refusal.NotFound:
		return route.Errorf(http.StatusNotFound, "%v", refusal)
	}
	return route.Errorf(http.StatusConflict, "%v", refusal)
}
