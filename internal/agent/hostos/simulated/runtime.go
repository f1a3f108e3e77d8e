package simulated

import (
	"context"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// StepOf implements hostos.OS. A simulated program has no version of its own.
func (h *Host) StepOf(context.Context, *protocol.Node, string) (*hostos.Step, error) { return nil, nil }

// RemovePods implements hostos.OS.
func (h *Host) RemovePods(context.Context) error { return nil }

// ShareRuntime implements hostos.OS.
func (h *Host) ShareRuntime(kubeconf.Host) error { return nil }
