package auth

import "github.com/muster/muster/internal/manager/auth/auditlog"

// Options say who else may log in, and what is recorded. The zero value is the default.
type Options struct {
	OIDC  OIDC
	Audit auditlog.Options
	// MetricsListen, if set, is an address that serves the metrics and the probes to anyone, without TLS.
	MetricsListen string
}
