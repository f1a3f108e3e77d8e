package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/internal/atomicfile"
	"github.com/muster/muster/internal/export"
)

// exportCluster writes what it takes to run the cluster itself elsewhere. It needs only a manager.
func exportCluster(ctx context.Context, env *environment, cluster, output string, withKeys, withEtcd bool) error {
	manager, namespace, err := env.clientAndNamespace()
	if err != nil {
		return err
	}
	var files []export.File
	if withKeys {
		keys, err := manager.ExportKeys(ctx, namespace, cluster)
		if err == nil {
			files, err = export.KeyFiles(keys)
		}
		if err != nil {
			return err
		}
	}
	if withEtcd {
		var snapshot bytes.Buffer
		name, err := takeSnapshot(ctx, env, manager, namespace, cluster)
		if err == nil {
			err = readSnapshot(ctx, manager, namespace, name, &snapshot)
		}
		if err != nil {
			return err
		}
		files = append(files, export.File{Name: "etcd/snapshot.db", Content: snapshot.Bytes()})
	}
	write := func(out io.Writer) error { return export.WriteFiles(out, files, time.Now()) }
	if output == "-" {
		return write(env.Out)
	}
	if err := atomicfile.WriteFrom(output, 0o600, write); err != nil {
		return err
	}
	if withKeys {
		fmt.Fprintf(env.ErrOut, "Whoever has %s owns the cluster, and can read its Secrets.\n", output)
	}
	_, err = fmt.Fprintf(env.Out, "wrote %d files to %s\n", len(files), output)
	return err
}
