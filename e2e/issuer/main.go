// Command issuer is the OpenID Connect provider that sign-ins are tested against: ZITADEL's library, with its example's pages and storage.
// It has the public client muster. Each argument is a user, as NAME=GROUP,GROUP, whose password is that name.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// people has each user's groups.
type people map[string][]string

func (p people) GetUserByID(name string) *storage.User {
	if _, known := p[name]; !known {
		return nil
	}
	return &storage.User{ID: name, Username: name, Password: name}
}

func (p people) GetUserByUsername(name string) *storage.User { return p.GetUserByID(name) }
func (people) ExampleClientID() string                       { return "service" }

// directory adds groups to the example's tokens, and device codes to its client.
type directory struct {
	*storage.Storage
	people   people
	lifetime time.Duration
}

func (d directory) SetUserinfoFromRequest(ctx context.Context, info *oidc.UserInfo, request op.IDTokenRequest, scopes []string) error {
	info.AppendClaims("groups", d.people[request.GetSubject()])
	return d.Storage.SetUserinfoFromRequest(ctx, info, request, scopes)
}

func (d directory) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	native, err := d.Storage.GetClientByClientID(ctx, id)
	return client{native, d.lifetime}, err
}

// CreateAccessAndRefreshTokens ties a device's refresh token to its client, which the example's storage leaves out.
func (d directory) CreateAccessAndRefreshTokens(ctx context.Context, request op.TokenRequest, current string) (string, string, time.Time, error) {
	if device, is := request.(*op.DeviceAuthorizationState); is {
		request = &storage.AuthRequest{ApplicationID: device.ClientID, UserID: device.Subject, Scopes: device.Scopes}
	}
	return d.Storage.CreateAccessAndRefreshTokens(ctx, request, current)
}

type client struct {
	op.Client
	lifetime time.Duration
}

func (c client) GrantTypes() []oidc.GrantType {
	return append(c.Client.GrantTypes(), oidc.GrantTypeDeviceCode)
}
func (c client) IDTokenLifetime() time.Duration { return c.lifetime }

func main() {
	listen, certificate, key := flag.String("listen", "", "host:port"), flag.String("cert", "", "PEM file"), flag.String("key", "", "PEM file")
	lifetime := flag.Duration("lifetime", time.Hour, "of ID tokens")
	flag.Parse()
	users := people{}
	for _, arg := range flag.Args() {
		name, groups, _ := strings.Cut(arg, "=")
		users[name] = strings.Split(groups, ",")
	}
	clients := map[string]*storage.Client{"muster": storage.NativeClient("muster", "http://127.0.0.1/callback")}
	handler := exampleop.SetupServer("https://"+*listen, directory{storage.NewStorageWithClients(users, clients), users, *lifetime}, slog.Default(), false)
	log.Fatal(http.ListenAndServeTLS(*listen, *certificate, *key, handler))
}
