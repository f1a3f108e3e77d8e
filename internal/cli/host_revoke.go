package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
)

func newHostRevoke(env *environment) *cobra.Command {
	cmd := forEachHost(env, "revoke", "revoked; enrol it again with `muster host enroll ADDRESS`", "End the keys of hosts' agents", (*client.Client).RevokeHost)
	cmd.Long = `End the key of each host's agent, and its stream. The host keeps running what it has, and keeps its place in its cluster.
"muster host enroll" gives it a new key, and erases nothing. Until then the host counts as silent.`
	return cmd
}
