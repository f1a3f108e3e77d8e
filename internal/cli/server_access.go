package cli

import (
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/auth/auditlog"
)

type accessOptions struct{ auth.Options }

func (o *accessOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.OIDC.IssuerURL, "oidc-issuer-url", "", "accept the ID tokens of this OpenID Connect issuer")
	flags.StringVar(&o.OIDC.ClientID, "oidc-client-id", "", "the audience that ID tokens must name")
	flags.StringVar(&o.OIDC.CAFile, "oidc-ca-file", "", "the CAs of the issuer's certificate (default: the system's)")
	flags.StringSliceVar(&o.OIDC.Scopes, "oidc-scope", nil, "the scopes that muster login asks for (default: those of openid, offline_access, profile, email and groups that the issuer has)")
	flags.StringVar(&o.OIDC.UsernameClaim, "oidc-username-claim", "sub", "the claim that names the user in the audit log and in clusters")
	flags.StringVar(&o.OIDC.GroupsClaim, "oidc-groups-claim", "groups", "the claim that lists the user's groups")
	flags.StringSliceVar(&o.OIDC.AdminGroups, "oidc-admin-group", nil, "groups whose members are administrators")
	flags.StringSliceVar(&o.OIDC.TenantGroups, "oidc-tenant-group", nil, "GROUP=NAMESPACE: the group's members are that tenant")
	flags.StringSliceVar(&o.OIDC.ViewerGroups, "oidc-viewer-group", nil, "groups whose members view the whole site")
	flags.StringSliceVar(&o.OIDC.NamespaceViewerGroups, "oidc-namespace-viewer-group", nil, "GROUP=NAMESPACE: the group's members view that namespace")
	flags.StringVar(&o.Audit.Dir, "audit-dir", "", "where the audit log is kept (default: audit in the data directory)")
	flags.IntVar(&o.Audit.Megabytes, "audit-file-size", auditlog.DefaultMegabytes, "the size in MiB at which the audit log is rotated")
	flags.IntVar(&o.Audit.Keep, "audit-files", auditlog.DefaultKeep, "how many rotated files of the audit log are kept")
	flags.StringVar(&o.MetricsListen, "metrics-listen", "", "also serve /metrics, /healthz and /readyz on this address, to anyone and without TLS")
}
