//go:build linux

// Package soak runs random histories of faults against three managers, and has package checker judge them. See docs/evidence.md.
package soak

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	histories = flag.Int("histories", 1, "how many histories to run on each store, with one seed after another")
	faults    = flag.Int("faults", 60, "how many faults a history has")
	traces    = flag.String("traces", "", "a directory that keeps the traces and logs of failed tests (default: a temporary one)")
)

func isSoak() bool { return os.Getenv("MUSTER_SOAK") == "true" }

func TestMain(m *testing.M) {
	if settings := os.Getenv(managerVariable); settings != "" {
		fmt.Fprintln(os.Stderr, "the manager stopped:", runManager(settings))
		os.Exit(1)
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	testenv.Main(m)
}
