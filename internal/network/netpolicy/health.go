package netpolicy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/kubernetes"
)

const enforced = "enforced"

var errNotRead = errors.New("the cluster's policies, pods or namespaces have not been read yet")

// Serve is Run as a program of its own, which tells whoever connects to a socket how it stands.
func Serve(ctx context.Context, client kubernetes.Interface, node, socket string, log *slog.Logger) error {
	_ = os.MkdirAll(filepath.Dir(socket), 0o711)
	_ = os.Remove(socket)
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	var standing atomic.Pointer[string]
	standing.Store(new(errNotRead.Error()))
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, *standing.Load())
			_ = conn.Close()
		}
	}()
	Run(ctx, client, node, func(err error) {
		if err == nil {
			standing.Store(new(enforced))
		} else if *standing.Swap(new(err.Error())) != err.Error() {
			log.Error("the latest NetworkPolicies are not enforced", "cause", err)
		}
	})
	return nil
}

// Probe returns nil if the program at a socket enforces the latest policies.
func Probe(ctx context.Context, socket string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	standing, err := io.ReadAll(conn)
	if err == nil && string(standing) != enforced {
		return fmt.Errorf("the latest NetworkPolicies are not enforced: %s", standing)
	}
	return err
}
