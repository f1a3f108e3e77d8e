package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/screen"
)

// environment is what commands share: the streams and the way to a manager.
type environment struct {
	// Out and ErrOut are out and errOut.
	genericiooptions.IOStreams
	out, errOut *screen.Writer
	// flattenFields is set for a command that lays objects' fields out as they come.
	flattenFields bool

	config string
	// kube is for kubectl's libraries. Call findConfig before using it, or they would fall back on ~/.kube/config.
	kube *genericclioptions.ConfigFlags
}

func newEnvironment(streams genericiooptions.IOStreams) *environment {
	out, errOut := screen.New(streams.Out), screen.New(streams.ErrOut)
	streams.Out, streams.ErrOut = out, errOut
	return &environment{IOStreams: streams, out: out, errOut: errOut, kube: genericclioptions.NewConfigFlags(true)}
}

func (e *environment) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&e.config, "config", "", "the Muster config, which reaches the managers (default $MUSTER_CONFIG, then ~/.muster/config)")
	flags.StringVarP(e.kube.Namespace, "namespace", "n", "", "the tenant's namespace")
	flags.StringVar(e.kube.Context, "context", "", "the Muster config's context to use")
	flags.StringVar(e.kube.Timeout, "request-timeout", "0", "how long one request may take; 0 means no limit")
}

func defaultConfigPath() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".muster", "config")
}

func (e *environment) configPath() string {
	return cmp.Or(e.config, os.Getenv("MUSTER_CONFIG"), defaultConfigPath())
}

func (e *environment) findConfig() error {
	path := e.configPath()
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("no Muster config: %w. Run `muster login URL`, or point --config or MUSTER_CONFIG at yours; "+
			"an administrator's is the admin.kubeconfig that `muster server` or `muster lab up` wrote", err)
	}
	*e.kube.KubeConfig = path
	return nil
}

func (e *environment) restConfig() (*rest.Config, error) {
	if err := e.findConfig(); err != nil {
		return nil, err
	}
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// Clients of Kubernetes' own kinds would otherwise ask for protobuf.
	config.ContentType = runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return flattening{next: next, objects: e.flattenFields}
	})
	return config, nil
}

func (e *environment) client() (*client.Client, error) {
	config, err := e.restConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NewWarningWriter(e.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return client.New(config)
}

func (e *environment) namespace() (string, error) {
	if err := e.findConfig(); err != nil {
		return "", err
	}
	namespace, _, err := e.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

func (e *environment) clientAndNamespace() (*client.Client, string, error) {
	manager, err := e.client()
	if err != nil {
		return nil, "", err
	}
	namespace, err := e.namespace()
	return manager, namespace, err
}

// withManager makes a command's RunE of a function that needs a manager.
func (e *environment) withManager(run func(ctx context.Context, manager *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		manager, err := e.client()
		if err != nil {
			return err
		}
		return run(cmd.Context(), manager, args)
	}
}
