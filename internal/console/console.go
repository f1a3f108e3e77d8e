// Package console serves a read-only page about a site to a browser on the caller's own machine.
//
// It is no proxy. It follows a fixed set of kinds with the caller's credentials and gives the page the fields of its views,
// so no request from a browser reaches a manager, and no Secret is ever read.
package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/client"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var embedded embed.FS

// Config says what a console shows, and where.
type Config struct {
	Manager *client.Client
	// Title names the site, such as by the manager's address.
	Title string
	// Namespace limits the console to one tenant. Without it, the console shows all that the caller may see.
	Namespace string
	// Port is on 127.0.0.1; 0 picks a free one.
	Port uint16
	// Patience is how long the manager, or the console, may stay silent before the page says so; by default 20 s.
	Patience time.Duration
}

// Console is one page, for one caller.
type Console struct {
	config   Config
	listener net.Listener
	files    fs.FS
	site     *site

	secret, ticket string
	ticketUsed     atomic.Bool
}

// Listen opens the port. Nothing is served until Serve.
func Listen(config Config) (*Console, error) {
	config.Patience = cmp.Or(config.Patience, 20*time.Second)
	files, err := fs.Sub(embedded, "page")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", config.Port))
	if err != nil {
		return nil, err
	}
	return &Console{config: config, listener: listener, files: files, site: newSite(config.Title, config.Patience), secret: rand.Text(), ticket: rand.Text()}, nil
}

// URL is the page's address. Whoever knows it, and can reach this machine's loopback, sees what the caller sees.
func (c *Console) URL() string { return fmt.Sprintf("http://%s/%s/", c.listener.Addr(), c.secret) }

// OneTimeURL leads to URL once. It is for a browser's command line, which the machine's other users can read.
func (c *Console) OneTimeURL() string {
	return fmt.Sprintf("http://%s/%s", c.listener.Addr(), c.ticket)
}

// Serve returns once ctx has ended.
func (c *Console) Serve(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { followSite(ctx, c.config, c.site) })

	routes := http.NewServeMux()
	routes.HandleFunc("GET /changes", c.streamChanges)
	routes.Handle("GET /", http.FileServerFS(c.files))
	server := &http.Server{Handler: c.guard(routes), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(c.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
