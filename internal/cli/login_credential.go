package cli

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/login"
)

// runMuster has a kubeconfig get its credentials from this program: by its name if the PATH has it, which outlasts an upgrade.
func runMuster(args ...string) *clientcmdapi.ExecConfig {
	command := "muster"
	if _, err := exec.LookPath(command); err != nil {
		command, _ = os.Executable()
	}
	return &clientcmdapi.ExecConfig{
		APIVersion: clientauthenticationv1.SchemeGroupVersion.String(), Command: command, Args: args, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		InstallHint: "This kubeconfig needs muster on the PATH.",
	}
}

func printIDToken(ctx context.Context, env *environment, server string) error {
	keep, err := login.KeepFor(server)
	if err != nil {
		return err
	}
	session, err := keep.Session(ctx)
	if err != nil {
		return err
	}
	return printCredential(env, clientauthenticationv1.ExecCredentialStatus{Token: session.IDToken}, session.Expires)
}

// printCredential has the client ask again a little before the end.
func printCredential(env *environment, status clientauthenticationv1.ExecCredentialStatus, expires time.Time) error {
	status.ExpirationTimestamp = new(metav1.NewTime(expires.Add(-10 * time.Second)))
	return json.NewEncoder(env.Out).Encode(clientauthenticationv1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: clientauthenticationv1.SchemeGroupVersion.String(), Kind: "ExecCredential"}, Status: &status,
	})
}
