package netpolicy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/network/podnet"
)

const enforced = "enforced"

var (
	errNotRead = errors.New("the cluster's policies, pods or namespaces have not been read yet")
	errWiped   = errors.New("the host has been wiped")
)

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
	// An agent that does not know this program leaves it running when it wipes the host. Its rules must not reach the next cluster.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go wait.UntilWithContext(ctx, func(context.Context) {
		if _, err := os.Stat(filepath.Dir(socket)); errors.Is(err, fs.ErrNotExist) {
			stop(errWiped)
		}
	}, gather)
	Run(ctx, client, node, func(err error) {
		if err == nil {
			standing.Store(new(enforced))
		} else if *standing.Swap(new(err.Error())) != err.Error() {
			log.Error("the latest NetworkPolicies are not enforced", "cause", err)
		}
	})
	if errors.Is(context.Cause(ctx), errWiped) {
		return nft.Table{Name: podnet.PolicyTable}.Ensure()
	}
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
