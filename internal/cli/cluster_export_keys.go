package cli

import (
	"context"
	"fmt"
	"io"
	"time"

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
	var large []export.LargeFile
	if withEtcd {
		name, err := takeSnapshot(ctx, env, manager, namespace, cluster)
		if err != nil {
			return err
		}
		// An archive gives a file's size before its content, so the snapshot is read twice, and never held.
		var size byteCounter
		read := func(to io.Writer) error { return readSnapshot(ctx, manager, namespace, name, to) }
		if err := read(&size); err != nil {
			return err
		}
		large = append(large, export.LargeFile{Name: "etcd/snapshot.db", Size: int64(size), Write: read})
	}
	done := fmt.Sprintf("wrote %d files to %s", len(files)+len(large), output)
	err = env.writeOutput(output, done, func(out io.Writer) error { return export.WriteFiles(out, files, time.Now(), large...) })
	if err == nil && withKeys && output != "-" {
		fmt.Fprintf(env.ErrOut, "Whoever has %s owns the cluster, and can read its Secrets.\n", output)
	}
	return err
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
