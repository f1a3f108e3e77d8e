//go:build linux

// Package uplink brings up the installer's network. It takes over every card of its network namespace.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

const (
	// trial is how long one of several cards has for an address, and then for a manager. All are tried again and again.
	trial = 10 * time.Second
	pace  = 250 * time.Millisecond
	// reminder is how often the log says again what is awaited.
	reminder = 30 * time.Second
)

// Network is a machine's cards.
type Network struct {
	Log *slog.Logger
	// ResolvConf is the file that gets the nameservers.
	ResolvConf string
	// CardUp is called once with the name of each card.
	CardUp func(name string)
}

// Connect returns the uplink that works, with its cards' MACs. It tries until the context ends, and keeps the uplink up as long.
func (n Network) Connect(ctx context.Context, config protocol.InstallerConfig) (protocol.Uplink, error) {
	uplink := config.Uplink
	if len(uplink.MACs) == 0 && config.MAC != "" {
		uplink.MACs = []string{config.MAC}
	}
	if err := n.await(ctx, "the links to be set up", func() error { return prepare(uplink) }); err != nil {
		return uplink, err
	}
	go n.raiseCards(ctx, uplink)
	if len(uplink.MACs) == 0 {
		err := n.await(ctx, "a card that reaches a manager", func() (err error) {
			uplink.MACs, err = n.search(ctx, config)
			return err
		})
		return uplink, err
	}
	err := n.await(ctx, "the network", func() error {
		base, macs, err := baseLink(uplink)
		if err != nil {
			return err
		}
		uplink.MACs = macs
		_, err = n.configure(ctx, base, uplink)
		return err
	})
	return uplink, err
}

// await calls try until it works, and keeps saying why it does not.
func (n Network) await(ctx context.Context, what string, try func() error) error {
	var said string
	var saidAt time.Time
	return wait.PollUntilContextCancel(ctx, pace, true, func(context.Context) (bool, error) {
		err := try()
		if err != nil && (err.Error() != said || time.Since(saidAt) > reminder) {
			said, saidAt = err.Error(), time.Now()
			n.Log.Info("waiting for "+what, "because", said)
		}
		return err == nil, nil
	})
}

// search tries each card that has a link, and leaves the first one configured that reaches a manager.
func (n Network) search(ctx context.Context, config protocol.InstallerConfig) ([]string, error) {
	all, err := cards()
	if err != nil {
		return nil, err
	}
	if all = slices.DeleteFunc(all, func(c card) bool { return !hasCarrier(c) }); len(all) == 0 {
		return nil, errors.New("no card has a link; check the cables and the switch's ports")
	}
	var failures []error
	for _, card := range all {
		undo, err := n.configure(ctx, card.Link, config.Uplink)
		if err == nil {
			if err = dialAny(ctx, config.Servers); err == nil {
				return []string{card.mac}, nil
			}
			undo()
		}
		failures = append(failures, fmt.Errorf("%s: %w", card.mac, err))
	}
	return nil, errors.Join(failures...)
}

func dialAny(ctx context.Context, servers []string) error {
	ctx, cancel := context.WithTimeout(ctx, trial)
	defer cancel()
	results := make(chan error, len(servers))
	for _, server := range servers {
		go func() { results <- dial(ctx, server) }()
	}
	err := errors.New("the installer was given no manager")
	for range servers {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

func dial(ctx context.Context, server string) error {
	parsed, err := url.Parse(server)
	if err != nil {
		return err
	}
	address := parsed.Host
	if parsed.Port() == "" {
		address = net.JoinHostPort(parsed.Hostname(), "443")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}
