package agent

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/protocol"
)

const escrowFile = "escrow.json"

type savedEscrow struct {
	Format int `json:"format"`
	protocol.Escrow
}

// escrow returns the one for the claim that the host holds, or nil.
func (a *agent) escrow() *protocol.Escrow {
	var saved savedEscrow
	if err := readStamped(filepath.Join(a.DataDir, escrowFile), &saved); err != nil {
		a.Log.Warn("cannot read the cluster's sealed keys; a manager will send them again", "error", err)
		return nil
	}
	if report, _ := a.status.current(); saved.Claim == "" || saved.Claim != report.Claim {
		return nil
	}
	return &saved.Escrow
}

// keepEscrow takes none that would replace the only copy of later keys, or those of another claim. It may come before its claim's first plan.
func (a *agent) keepEscrow(next protocol.Escrow) {
	if old := a.escrow(); old != nil && (old.Claim != next.Claim || old.Stage > next.Stage) {
		return
	}
	if err := writeJSON(filepath.Join(a.DataDir, escrowFile), savedEscrow{Format: format, Escrow: next}); err != nil {
		a.Log.Warn("cannot save the cluster's sealed keys", "error", err)
	}
}

func removeEscrow(dataDir string) error {
	if err := os.Remove(filepath.Join(dataDir, escrowFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// withEscrow adds to a report the stamp of the escrow that the host had as its stream began, which is when a restored site asks.
func withEscrow(report protocol.Report, kept *protocol.Escrow) *protocol.Report {
	if kept != nil && report.Holding != nil && report.Claim == kept.Claim {
		holding := *report.Holding
		holding.Escrow, report.Holding = kept.EscrowStamp, &holding
	}
	return &report
}

func (a *agent) escrowPage(offset int) []byte {
	kept := a.escrow()
	if kept == nil || offset < 0 || offset > len(kept.Sealed) {
		return nil
	}
	return kept.Sealed[offset:min(offset+protocol.EscrowPageBytes, len(kept.Sealed))]
}

// presentEscrow reports whether a site that turned the host away has now enrolled it. That site was restored from before the host joined.
func (a *agent) presentEscrow(ctx context.Context) bool {
	kept := a.escrow()
	if kept == nil {
		return false
	}
	_, err := exchange[struct{}](ctx, a.manager, http.MethodPost, protocol.EscrowPath, kept)
	return err == nil
}
