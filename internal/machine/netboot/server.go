package netboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Server answers machines that boot.
type Server struct {
	config    Config
	log       *sparseLog
	program   *program
	cache     *cache
	transfers *transfers

	http net.Listener
	// Any of these is nil if the mode does without it. Answers to broadcasts leave by dhcp, which has the server's address.
	tftp, dhcp, broadcasts, pxe *net.UDPConn
	opened                      []io.Closer
}

// Listen binds the ports. Serve closes them.
func Listen(config Config) (*Server, error) {
	address := config.Listen.Addr()
	switch {
	case !slices.Contains([]DHCPMode{DHCPProxy, DHCPLease, DHCPOff}, config.DHCP):
		return nil, fmt.Errorf("--dhcp is %q; give proxy, lease or off", config.DHCP)
	case !address.IsValid() || address.IsUnspecified() || address.IsMulticast():
		return nil, fmt.Errorf("--boot-listen is %s, which no machine can be sent to; give this machine's own address on the hosts' network", config.Listen)
	case !address.Is4() && config.DHCP != DHCPOff:
		return nil, fmt.Errorf("--boot-listen is %s, but Muster answers DHCP only over IPv4; give an IPv4 address, or --dhcp off", config.Listen)
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := &Server{config: config, log: newSparseLog(config.Log), transfers: newTransfers()}
	if err := s.open(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) open() (err error) {
	if s.program, err = openProgram(s.config.Program); err != nil {
		return err
	}
	s.opened = append(s.opened, s.program.file)
	if err := s.bind(); err != nil {
		return err
	}
	s.cache, err = openCache(s.config.CacheDir)
	return err
}

func (s *Server) close() {
	for _, opened := range s.opened {
		_ = opened.Close()
	}
}

// Serve answers until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	run := func(serve func(context.Context) error) {
		group.Go(func() error {
			if err := serve(ctx); ctx.Err() == nil {
				return fmt.Errorf("serving boots at %s: %w", s.config.Listen, cmp.Or(err, net.ErrClosed))
			}
			return nil
		})
	}
	run(s.serveHTTP)
	run(s.cache.keepPruned)
	if s.tftp != nil {
		run(s.serveTFTP)
	}
	for _, socket := range []*net.UDPConn{s.dhcp, s.broadcasts, s.pxe} {
		if socket != nil {
			run(func(context.Context) error { return s.serveDHCP(socket) })
		}
	}
	<-ctx.Done()
	s.close()
	return group.Wait()
}

// guarded lets a panic end one request only.
func (s *Server) guarded(answer func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.write(slog.LevelError, "answering a machine that boots has panicked", "", slog.Any("panic", cause), slog.String("stack", string(debug.Stack())))
			err = errors.New("the server has failed")
		}
	}()
	return answer()
}
