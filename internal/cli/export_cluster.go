package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/internal/atomicfile"
	"github.com/muster/muster/internal/export"
)

// exportKeys writes what it takes to run the cluster itself elsewhere. It needs only a manager.
func exportKeys(ctx context.Context, env *environment, cluster, output string) error {
	at, err := env.clusterAt(cluster)
	if err != nil {
		return err
	}
	keys, err := at.manager.ExportKeys(ctx, at.namespace, at.name)
	if err != nil {
		return err
	}
	files, err := export.KeyFiles(keys)
	if err != nil {
		return err
	}
	write := func(out io.Writer) error { return export.WriteFiles(out, files, time.Now()) }
	if output == "-" {
		return write(env.Out)
	}
	if err := atomicfile.WriteFrom(output, 0o600, write); err != nil {
		return err
	}
	fmt.Fprintf(env.ErrOut, "Whoever has %s owns the cluster, and can read its Secrets.\n", output)
	_, err = fmt.Fprintf(env.Out, "wrote %d files to %s\n", len(files), output)
	return err
}
