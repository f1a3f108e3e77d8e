//go:build linux

package linux

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/access"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/protocol"
)

// applyOptions gives the duties' programs the tenant's options, and removes the files of earlier ones.
func (r *run) applyOptions(ctx context.Context, duties []*duty) bool {
	wanted := map[string]bool{}
	for _, d := range duties {
		if d.program != nil {
			*d.program = r.config.WithOptions(*d.program)
			for path := range d.program.Files {
				wanted[path] = true
			}
		}
	}
	return r.insist(ctx, "removing old files", func() (err error) {
		for _, dir := range r.config.OptionDirs() {
			err = errors.Join(err, prune(dir, wanted))
		}
		return err
	})
}

// prune removes the files below dir that are not wanted, and the directories that this leaves empty. It follows no link.
func prune(dir string, wanted map[string]bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			err = errors.Join(err, prune(path, wanted))
			_ = os.Remove(path)
		} else if !wanted[path] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// keepVolumes looks after the node's local volumes until ctx ends. It fails only if it cannot read the kubeconfig.
func (r *run) keepVolumes(ctx context.Context) error {
	if r.node.Self.IsGateway() {
		return nil
	}
	config, err := access.Load(r.config.Kubeconfig(protocol.Kubelet))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	keeper := volumes.Keeper{Client: client, Node: r.node.Self.Name, HostClaim: r.node.Claim, Dir: volumes.Dir, Erase: erase, Report: r.report.Directories, Log: r.Log}
	keeper.Run(ctx)
	return nil
}

// tenantDirs hold what the tenant's options and volumes put outside the node's directory.
var tenantDirs = []string{api.FilesDir, api.AuditLogDir, volumes.Dir}
