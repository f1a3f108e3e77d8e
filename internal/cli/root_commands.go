package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/buildinfo"
)

func newRoot(env *environment) *cobra.Command {
	root := &cobra.Command{
		Use:           "muster",
		Short:         "Turn a pool of Linux machines into highly available Kubernetes clusters",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	env.addFlags(root.PersistentFlags())
	root.AddCommand(
		// Resources of any type
		newApply(env), newGet(env), newDescribe(env), newDelete(env), newWait(env), newDiff(env), newLabel(env), newEdit(env), newCreate(env),
		// Clusters and Apps
		newKubeconfig(env), newScale(env), newUpgrade(env), newReboot(env), newPause(env), newResume(env), newRestart(env), newRollout(env),
		// Hosts and their inventory
		newHost(env), newCapacity(env), newImport(env), newPlan(env),
		// Tenants
		newLogin(env), newLogout(env), newToken(env), newExport(env), newOffboard(env),
		// The site
		newBackup(env), newRestore(env), newRotate(env), newCheck(env), newConsole(env), newSupportBundle(env), newRelease(env), newImage(env), newBGP(env), newMember(env),
		// Services
		newServer(env), newAgent(env), newFrontDoor(env), newProgram(env), newLab(env),
		newVersion(env), newCompletion(env),
	)
	return root
}

func newVersion(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print Muster's version", Example: "  muster version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(env.Out, "muster", buildinfo.Version())
			return err
		},
	}
}

func newRotate(env *environment) *cobra.Command {
	return parent("rotate", "Replace keys", newRotateCA(env), newRotateSiteCA(env), newRotateAdmin(env), newRotateEnvoy(env), newRotateKey(env))
}
