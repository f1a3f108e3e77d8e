package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

const copyAdminKubeconfig = "copy admin.kubeconfig from a manager's data directory"

func newRotateAdmin(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "admin", Short: "End every administrator's certificate, and get a new one", Args: cobra.NoArgs,
		Long: `End the certificate of every administrator's Muster config, admin.kubeconfig, and of every copy, with the requests that are open under them.
Each manager writes a new admin.kubeconfig. If this command's Muster config has such a certificate, it gets a new key and certificate.
Tokens are not ended; those that open the whole site are listed.`,
		Example: "  muster rotate admin",
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := env.reissue(cmd.Context(), api.SiteRotationRequest{}, (*client.Client).RevokeAdminCertificates)
			if err != nil {
				return err
			}
			fmt.Fprintln(env.Out, "administrators' certificates revoked")
			fmt.Fprintf(env.ErrOut, "Wherever else one is needed, %s.\n", copyAdminKubeconfig)
			return warnOfTokens(cmd.Context(), env.ErrOut, site)
		},
	}
}

func warnOfTokens(ctx context.Context, to io.Writer, site *client.Client) error {
	tokens, err := site.Tokens(ctx)
	if err != nil {
		return fmt.Errorf("listing the tokens that still work: %w; run `muster token list`", err)
	}
	var wide []string
	for _, token := range tokens {
		if token.Namespace == "" {
			wide = append(wide, fmt.Sprintf("%s (%s)", token.ID, token.Role))
		}
	}
	if len(wide) > 0 {
		fmt.Fprintf(to, "These tokens for the whole site are not ended: %s. After a leak, see `muster token list` and revoke those that you do not know.\n", text.List(wide))
	}
	return nil
}

type siteRotation func(*client.Client, context.Context, api.SiteRotationRequest) (api.SiteRotation, error)

// reissue sends a request that ends the kubeconfig's certificate, and puts the one that it answers with into the file.
// It returns a client that works afterwards.
func (e *environment) reissue(ctx context.Context, request api.SiteRotationRequest, send siteRotation) (*client.Client, error) {
	site, err := e.client()
	if err != nil {
		return nil, err
	}
	path := *e.kube.KubeConfig
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(*e.kube.Context, config.CurrentContext)
	current := config.Contexts[name]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return nil, fmt.Errorf("%s has no whole context %q; choose one with --context", path, name)
	}
	cluster, user, key := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo], pki.NewKey()
	if user.ClientCertificate != "" || len(user.ClientCertificateData) > 0 {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if info, _ := os.Stat(path); err == nil {
			if err = file.Close(); !info.Mode().IsRegular() {
				err = fmt.Errorf("%s is not a file", path)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the Muster config could not take its new certificate, so nothing was changed: %w; give --config a copy that you may write", err)
		}
		request.PublicKey = key.PublicPEM()
	}
	answer, err := send(site, ctx, request)
	if status, refused := errors.AsType[*apierrors.StatusError](err); err != nil && (!refused || status.ErrStatus.Code >= 500) {
		return nil, fmt.Errorf("%w. It may have taken effect: if %s no longer works, %s", err, path, copyAdminKubeconfig)
	}
	if err != nil || answer.Certificate == "" {
		return site, err
	}
	user.ClientCertificate, user.ClientKey, user.ClientCertificateData, user.ClientKeyData = "", "", []byte(answer.Certificate), []byte(key.PEM())
	if !cluster.InsecureSkipTLSVerify {
		cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", []byte(answer.Authority)
	}
	content, err := clientcmd.Write(*config)
	if err == nil {
		err = durable.Rewrite(path, content, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("it took effect, but the new certificate cannot be saved: %w; %s", err, copyAdminKubeconfig)
	}
	fmt.Fprintf(e.ErrOut, "%s has a new key and certificate.\n", path)
	renewed, err := clientcmd.NewNonInteractiveClientConfig(*config, name, &clientcmd.ConfigOverrides{Timeout: *e.kube.Timeout}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	return client.New(renewed)
}
