package cli

import "github.com/muster/muster/internal/lab"

func newSimulator() lab.Simulator { return nil }
