package agents

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	defaultAtOnce, maxAtOnce = 5, 500
	defaultTrial, maxTrial   = time.Minute, 10 * time.Minute
)

// Routes start, show and cancel the upgrade.
type Routes struct {
	Store *store.Store
	// Version is this manager's.
	Version string
	// Spread has every manager obtain a file, and reports whether this one has it.
	Spread func(ctx context.Context, digest string) bool
}

// Start leaves an upgrade to the same binaries running, and changes only its pace.
func (a Routes) Start(r *http.Request, request api.AgentUpgradeRequest) (described api.AgentUpgrade, err error) {
	if faults := a.faults(r.Context(), request); len(faults) > 0 {
		return described, route.Errorf(http.StatusBadRequest, "%s", strings.Join(faults, ". Also, "))
	}
	slices.SortFunc(request.Binaries, func(x, y api.AgentBinary) int { return strings.Compare(x.Architecture, y.Architecture) })
	order := strings.ToLower(rand.Text()[:10])
	err = a.Store.Update(r.Context(), func(tx *store.Tx) error {
		upgrade := record.AgentUpgrade{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Order: order, Binaries: request.Binaries}
		if old := record.AgentUpgrades.Get(tx, record.SiteName); old.IsActive() && slices.Equal(old.Binaries, request.Binaries) {
			upgrade = *old
		} else if old.IsActive() && len(old.Trying) > 0 {
			return route.Errorf(http.StatusConflict, "an upgrade to other binaries is under way; wait for it, or run `muster upgrade agents --cancel`")
		}
		// The order covers the hosts that are no newer, which must be all of today's even if a clock was wrong.
		upgrade.CreationTimestamp = metav1.Now().Rfc3339Copy()
		for host := range record.Hosts.All(tx) {
			if host.CreationTimestamp.After(upgrade.CreationTimestamp.Time) {
				upgrade.CreationTimestamp = host.CreationTimestamp
			}
		}
		upgrade.AtOnce, upgrade.Trial = cmp.Or(request.AtOnce, defaultAtOnce), cmp.Or(request.Trial.Duration, defaultTrial)
		route.SetSubject(r.Context(), upgrade.Order)
		described = survey(tx, &upgrade).describe()
		return record.AgentUpgrades.Put(tx, &upgrade)
	})
	return described, err
}

func (a Routes) faults(ctx context.Context, request api.AgentUpgradeRequest) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	if request.AtOnce < 0 || request.AtOnce > maxAtOnce {
		fault("%d hosts at once is out of range; choose from 1 to %d", request.AtOnce, maxAtOnce)
	}
	if trial := request.Trial.Duration; trial != 0 && (trial < time.Second || trial > maxTrial) {
		fault("a trial of %s is out of range; choose one from 1s to %s", trial, maxTrial)
	}
	binaries := request.Binaries
	if len(binaries) == 0 || len(binaries) > 2 || len(binaries) == 2 && binaries[0].Architecture == binaries[1].Architecture {
		return append(faults, "give one binary for amd64, one for arm64, or one for each")
	}
	for _, binary := range binaries {
		switch skew := protocol.VersionSkew(a.Version, binary.Version); {
		case binary.Architecture != "amd64" && binary.Architecture != "arm64":
			fault("no host has the architecture %.20q; choose amd64 or arm64", binary.Architecture)
		case len(binary.Version) > 128:
			fault("the version of the binary for %s is longer than 128 bytes", binary.Architecture)
		case skew != "":
			fault("the binary for %s is refused: %s", binary.Architecture, skew)
		case !api.IsDigest(binary.Digest) || !a.Spread(ctx, binary.Digest):
			fault("the manager lacks the file %.80q; upload it first", binary.Digest)
		}
	}
	return faults
}

var errNoUpgrade = route.Errorf(http.StatusNotFound, "the agents of this site have never been upgraded; `muster upgrade agents` does it")

func (a Routes) Show(r *http.Request, _ route.None) (none api.AgentUpgrade, err error) {
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return none, err
	}
	upgrade := record.AgentUpgrades.Get(view, record.SiteName)
	if upgrade == nil {
		return none, errNoUpgrade
	}
	return survey(view, upgrade).describe(), nil
}

// Cancel lets a trial that has begun run to its end.
func (a Routes) Cancel(r *http.Request, _ route.None) (described api.AgentUpgrade, err error) {
	err = a.Store.Update(r.Context(), func(tx *store.Tx) error {
		stored := record.AgentUpgrades.Get(tx, record.SiteName)
		if stored == nil {
			return errNoUpgrade
		}
		upgrade := *stored
		if upgrade.IsActive() {
			upgrade.Stopped, upgrade.Trying = auth.CallerOf(r.Context()).Name+" cancelled it", nil
		}
		described = survey(tx, &upgrade).describe()
		return record.AgentUpgrades.Put(tx, &upgrade)
	})
	return described, err
}
