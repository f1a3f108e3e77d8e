package fleet

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// withinSkew leaves an agent that this manager cannot direct only the orders that every version understands.
// Its host carries on with the plan that it has.
func (s *session) withinSkew(plan protocol.Plan) protocol.Plan {
	if s.versionSkew != "" {
		plan.Node, plan.Cache = nil, nil
	}
	return plan
}

// noteSkew keeps such a host out of placements, and has its cluster say why a change does not reach it.
func (s *session) noteSkew(report *protocol.Report) *protocol.Report {
	if s.versionSkew == "" {
		return report
	}
	report.Failed = append(report.Failed, api.HostCheck{Name: "version", Severity: api.CheckFailed, Found: s.versionSkew, Fix: "until then the host gets no new plan"})
	if report.Progress == nil && report.Claim == "" {
		report.Progress = &api.HostProgress{Step: "waiting for a plan"}
	}
	if report.Progress != nil && report.Progress.Problem == "" {
		report.Progress.Problem = s.versionSkew
	}
	return report
}

func boundUpkeep(r *protocol.Report) {
	if c := r.Certificates; c != nil {
		c.Problem = boundText(c.Problem)
	}
	if u := r.Upgrade; u != nil {
		u.Order, u.Digest, u.Problem = boundName(u.Order), boundName(u.Digest), boundText(u.Problem)
	}
}
