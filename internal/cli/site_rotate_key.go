package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func newRotateKey(env *environment) *cobra.Command {
	var (
		request      api.EncryptionKeyRequest
		wait, status bool
		timeout      time.Duration
	)
	cmd := &cobra.Command{
		Use: "encryption-key", Short: "Replace the key that encrypts the site's store, its backups' copies and the seals on hosts", Args: cobra.NoArgs,
		Long: `Replace the site's encryption key. Nothing restarts. The key file keeps the earlier keys, so earlier backups still open.
Afterwards renew the copy of the key file that you keep elsewhere: new backups open only with the new key.

Managers change only the encryption.key in their own data directories. If --encryption-key-file names another file, first add
a key as its last line, on every manager. The managers do the work, so it goes on without this command, and running it again
meanwhile only follows it.`,
		Example: `  muster rotate encryption-key
  # with --encryption-key-file: add a key, give every manager the file, and then rotate
  openssl rand -base64 32 >>encryption.key
  muster rotate encryption-key --status`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if status && len(request.Without) > 0 {
				return usagef("--status changes nothing, so it takes no --without")
			}
			site, err := env.client()
			if err != nil {
				return err
			}
			var now api.EncryptionKeyStatus
			if status {
				now, err = site.EncryptionKey(cmd.Context())
			} else {
				now, err = site.RotateEncryptionKey(cmd.Context(), request)
			}
			if err == nil && wait && !status {
				now, err = awaitNewKey(cmd.Context(), env, site, timeout)
			}
			if !status && now.Key != "" {
				defer fmt.Fprintf(env.ErrOut, "Renew the copy of the key file that you keep elsewhere, from %s on a manager. "+
					"Without the key %s in it, backups from now on cannot be restored.\n", now.File, cmp.Or(now.Next, now.Key))
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(env.Out, describeKey(now))
			return err
		},
	}
	cmd.Flags().StringSliceVar(&request.Without, "without", nil, "stopped managers of an external store not to wait for; each then needs a copy of the key file")
	cmd.Flags().BoolVar(&status, "status", false, "only show the key in use, and what its replacement waits for")
	cmd.Flags().BoolVar(&wait, "wait", true, "follow the replacement until it is done")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to follow it; 0 means no limit")
	return cmd
}

// awaitNewKey returns the last status that it saw, also when it gives up.
func awaitNewKey(ctx context.Context, env *environment, site *client.Client, timeout time.Duration) (last api.EncryptionKeyStatus, err error) {
	err = follow(ctx, env, timeout, func(ctx context.Context) (string, bool, error) {
		now, err := site.EncryptionKey(ctx)
		if err != nil {
			return "", false, err
		}
		if last = now; len(now.Waiting) == 0 {
			return "replacing the key", !now.Replacing, nil
		}
		return "waiting for " + strings.Join(now.Waiting, "; for "), !now.Replacing, nil
	})
	if err != nil {
		err = fmt.Errorf("%w. The managers go on; `muster rotate encryption-key --status` shows how far they are", err)
	}
	return last, err
}

func describeKey(status api.EncryptionKeyStatus) string {
	described := "The encryption key is " + status.Key + ".\n"
	if status.Next != "" {
		described += "It is being replaced by " + status.Next + ".\n"
	} else if status.Replacing {
		described += "Some things are still under the earlier key.\n"
	}
	for _, what := range status.Waiting {
		described += "Waiting for " + what + "\n"
	}
	if len(status.Retired) > 0 {
		described += "Earlier keys, which only open what is older: " + strings.Join(status.Retired, ", ") + ".\n"
	}
	if status.Left != "" {
		described += "Left under an earlier key when the replacement ended: " + status.Left + ".\n"
	}
	return described
}
