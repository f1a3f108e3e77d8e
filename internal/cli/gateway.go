package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/gateway/frontdoor"
)

func newFrontDoor(env *environment) *cobra.Command {
	var listen, caFile string
	var servers []string
	cmd := &cobra.Command{
		Use: "gateway --listen ADDR --server URL...", Short: "Serve one address for all live managers", Args: cobra.NoArgs,
		Long: "Serve one address for all live managers. TLS passes through, so the gateway needs no credential,\n" +
			"and every manager needs the gateway's name or address in its --tls-san.\nEvery flag can be set by a variable, such as MUSTER_LISTEN.",
		Example: "  muster gateway --listen :443 --server https://m1.example.com:7443 --server https://m2.example.com:7443",
		PreRunE: flagsFromVariables,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config := frontdoor.Config{Log: env.serviceLog()}
			config.Servers, err = managerAddresses(servers)
			if _, _, malformed := net.SplitHostPort(listen); malformed != nil {
				err = errors.Join(err, fmt.Errorf("--listen must be HOST:PORT or :PORT, not %q", listen))
			}
			if len(servers) == 0 {
				err = errors.Join(err, errors.New("--server must name at least one manager; the gateway learns the others from it"))
			}
			if err != nil {
				return usageError{err}
			}
			if config.CA, err = readCAFile(caFile); err != nil {
				return err
			}
			if config.Listener, err = net.Listen("tcp", listen); err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			frontdoor.Run(cmd.Context(), config)
			return nil
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "address to serve on")
	cmd.Flags().StringSliceVar(&servers, "server", nil, "a manager's URL; may be repeated")
	cmd.Flags().StringVar(&caFile, "ca-file", "", "the site's CA, as PEM (default: that of the first manager to answer)")
	cmd.AddCommand(newEnvoyBootstrap(env))
	return cmd
}

// managerAddresses turns the values of --server into host:port.
func managerAddresses(servers []string) (addresses []string, faults error) {
	for _, server := range servers {
		parsed, err := url.Parse("https://" + strings.TrimSuffix(strings.TrimPrefix(server, "https://"), "/"))
		if err != nil || parsed.Hostname() == "" || parsed.Port() == "" || parsed.Path != "" {
			faults = errors.Join(faults, fmt.Errorf("--server %q is not a manager's address; write it as https://HOST:PORT", server))
			continue
		}
		addresses = append(addresses, parsed.Host)
	}
	return addresses, faults
}

func readCAFile(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate; the site's is certificate-authority-data in admin.kubeconfig", path)
	}
	return roots, nil
}
