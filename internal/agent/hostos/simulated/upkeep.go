package simulated

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/protocol"
)

// upkeep is what renewals and upgrades leave on a host. The world's lock guards it.
type upkeep struct {
	terms    issueTerms
	issued   time.Time
	version  string
	fetched  string
	outcome  *api.HostUpgrade
	outdated bool
}

type issueTerms struct {
	claim    string
	stage    int64
	lifetime time.Duration
}

// certificates are issued anew when their terms change, and never for age.
func (h *Host) certificates(node *protocol.Node) api.HostCertificates {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	trust := node.Trust
	if terms := (issueTerms{node.Claim, trust.Stage, trust.Lifetime}); terms != h.terms {
		h.terms, h.issued = terms, time.Now().Truncate(time.Second)
	}
	return api.HostCertificates{
		Expires: metav1.NewTime(h.issued.Add(trust.Lifetime)), Renews: metav1.NewTime(h.issued.Add(trust.Lifetime / 3 * 2)),
		Stage: trust.Stage, Revocations: trust.Revocations, RotatesKeys: !h.outdated,
	}
}

// SetOutdated has the host report, from its next plan on, as an agent does that cannot replace a cluster's keys.
func (h *Host) SetOutdated(outdated bool) {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.outdated = outdated
}

// SetAgentVersion sets the version that the host's next agent has.
func (h *Host) SetAgentVersion(version string) {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.version = version
}

func (h *Host) agentVersion() string {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	return cmp.Or(h.version, buildinfo.Version())
}

// Outcome implements hostos.Binary.
func (h *Host) Outcome() *api.HostUpgrade {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	return h.outcome
}

// Prepare implements hostos.Binary.
func (h *Host) Prepare(ctx context.Context, order protocol.AgentUpgrade, manager hostos.Manager) bool {
	if outcome := h.Outcome(); outcome != nil && outcome.Order == order.Order {
		return false
	}
	var start []byte
	if content, err := manager.Fetch(ctx, order.Digest); err == nil {
		start, _ = io.ReadAll(io.LimitReader(content, 64))
		_ = content.Close()
	}
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.fetched = string(start)
	return ctx.Err() == nil
}

// Try implements hostos.Binary. Any program starts, and so does the text "muster VERSION". Nothing else does.
func (h *Host) Try(_ context.Context, order protocol.AgentUpgrade) error {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	version, isVersion := strings.CutPrefix(h.fetched, "muster ")
	h.outcome = &api.HostUpgrade{Order: order.Order, Digest: order.Digest}
	switch {
	case isVersion:
		h.version = version
	case !strings.HasPrefix(h.fetched, "\x7fELF"):
		h.outcome = &api.HostUpgrade{Order: order.Order, Problem: "the new binary does not start"}
	}
	return nil
}

// Welcomed implements hostos.Binary.
func (h *Host) Welcomed(string) {}
