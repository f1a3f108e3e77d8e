// Muster turns a pool of Linux machines into highly available Kubernetes clusters, and keeps them running.
package main

import (
	"os"

	"github.com/muster/muster/internal/cli"
	_ "github.com/muster/muster/internal/cli/untranslated"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
