package simulated

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// upkeep is what renewals and upgrades leave on a host. The world's lock guards it.
type upkeep struct {
	terms    issueTerms
	issued   time.Time
	version  string
	binary   string
	outcome  *api.HostUpgrade
	outdated bool
	// signed is the claim that the host has certificates for. certified says how they stand.
	signed    string
	certified func()
}

type issueTerms struct {
	claim    string
	stage    int64
	lifetime time.Duration
}

// keeper has a claim's keys signed once. Its certificates count as issued anew when their terms change, and never for age.
type keeper struct {
	*Host
	node    *protocol.Node
	manager hostos.Manager
}

// Certificates implements hostos.OS.
func (h *Host) Certificates(config kubeconf.Config, manager hostos.Manager) hostos.Certificates {
	return keeper{h, config.Node, manager}
}

// publicKeys are shared by all hosts, which never use the private ones. A manager's work is the same as for distinct keys.
var publicKeys = sync.OnceValue(func() map[protocol.Identity]string {
	keys := map[protocol.Identity]string{}
	for _, identity := range protocol.Identities(api.ControlPlaneGroup) {
		keys[identity] = pki.NewKey().PublicPEM()
	}
	return keys
})

func (k keeper) Obtain(ctx context.Context) error {
	k.world.lock()
	signed := k.signed
	k.world.unlock()
	if signed == k.node.Claim {
		return nil
	}
	request := protocol.CertificateRequest{Claim: k.node.Claim, PublicKeys: map[protocol.Identity]string{}}
	for _, identity := range protocol.Identities(k.node.Self.Group) {
		request.PublicKeys[identity] = publicKeys()[identity]
	}
	if _, err := k.manager.Sign(ctx, request); err != nil {
		return fmt.Errorf("asking the manager for certificates: %w", err)
	}
	k.world.lock()
	defer k.world.unlock()
	k.signed = k.node.Claim
	return nil
}

func (keeper) Renew(context.Context) error { return nil }

func (keeper) Interval() time.Duration { return time.Hour }

func (keeper) KubeletMustRestart(context.Context, []protocol.Peer) bool { return false }

// Run returns at once, and the host goes on reporting.
func (k keeper) Run(_ context.Context, report func(api.HostCertificates)) error {
	k.world.lock()
	defer k.world.unlock()
	trust := k.node.Trust
	if terms := (issueTerms{k.node.Claim, trust.Stage, trust.Lifetime}); terms != k.terms {
		k.terms, k.issued = terms, time.Now().Truncate(time.Second)
	}
	k.certified = func() {
		report(api.HostCertificates{
			Expires: metav1.NewTime(k.issued.Add(trust.Lifetime)), Renews: metav1.NewTime(k.issued.Add(trust.Lifetime / 3 * 2)),
			Stage: trust.Stage, Revocations: trust.Revocations, RotatesKeys: !k.outdated,
		})
	}
	k.tellCertificates()
	return nil
}

// tellCertificates confirms nothing while the host's programs do not start.
func (h *Host) tellCertificates() {
	if h.certified != nil && h.fault == "" {
		h.certified()
	}
}

// SetOutdated has the host report, from its next plan on, as an agent does that cannot replace a cluster's keys.
func (h *Host) SetOutdated(outdated bool) {
	h.world.lock()
	defer h.world.unlock()
	h.outdated = outdated
}

// SetAgentVersion sets the version that the host's next agent has.
func (h *Host) SetAgentVersion(version string) {
	h.world.lock()
	defer h.world.unlock()
	h.version = version
}

func (h *Host) agentVersion() string {
	h.world.lock()
	defer h.world.unlock()
	return cmp.Or(h.version, buildinfo.Version())
}

// Outcome implements hostos.Binary.
func (h *Host) Outcome() *api.HostUpgrade {
	h.world.lock()
	defer h.world.unlock()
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
	h.world.lock()
	defer h.world.unlock()
	h.binary = string(start)
	return ctx.Err() == nil
}

// Try implements hostos.Binary. Any program starts, and so does the text "muster VERSION". Nothing else does.
func (h *Host) Try(_ context.Context, order protocol.AgentUpgrade) error {
	h.world.lock()
	defer h.world.unlock()
	version, isVersion := strings.CutPrefix(h.binary, "muster ")
	h.outcome = &api.HostUpgrade{Order: order.Order, Digest: order.Digest}
	switch {
	case isVersion:
		h.version = version
	case !strings.HasPrefix(h.binary, "\x7fELF"):
		h.outcome = &api.HostUpgrade{Order: order.Order, Problem: "the new binary does not start"}
	}
	return nil
}

// Welcomed implements hostos.Binary.
func (h *Host) Welcomed(string) {}
