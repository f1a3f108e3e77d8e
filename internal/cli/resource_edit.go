package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/kubectl/pkg/cmd/create"
	"k8s.io/kubectl/pkg/cmd/edit"
	"k8s.io/kubectl/pkg/cmd/label"
)

func newLabel(env *environment) *cobra.Command {
	cmd := label.NewCmdLabel(newFactory(env), env.IOStreams)
	cmd.Use, cmd.Short, cmd.Long = "label TYPE NAME KEY=VALUE...", "Set labels on resources, or with KEY- remove them", ""
	cmd.Example = `  muster label cluster shop stage=canary
  muster label hosts -l rack=r1 power=a --overwrite
  muster label host h7 gpu-`
	return fromKubectl(env, cmd, "local")
}

func newEdit(env *environment) *cobra.Command {
	cmd := edit.NewCmdEdit(newFactory(env), env.IOStreams)
	cmd.Use, cmd.Short = "edit TYPE NAME", "Change a resource in an editor"
	cmd.Long = "Change a resource in the editor that KUBE_EDITOR or EDITOR names, or in vi. A change that is refused is opened again, with the cause.\n" +
		"An edit that is given up stays in a temporary file that only you can read."
	cmd.Example = "  muster edit cluster shop\n  muster edit template standard"
	cmd.PreRun = func(*cobra.Command, []string) {
		env.kube.WrapConfigFn = func(config *rest.Config) *rest.Config {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return reopener{next} })
			return config
		}
	}
	return fromKubectl(env, cmd, "subresource")
}

// reopener passes a refused patch off as an invalid one, the only kind for which kubectl opens the editor again.
type reopener struct{ next http.RoundTripper }

func (r reopener) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil || request.Method != http.MethodPatch || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	defer response.Body.Close()
	var status metav1.Status
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		return nil, fmt.Errorf("the manager refused the change, and its answer cannot be read: %w", err)
	}
	status.Code, status.Reason, status.Details = http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, cmp.Or(status.Details, &metav1.StatusDetails{})
	status.Details.Causes = []metav1.StatusCause{{Field: "refused", Message: status.Message}}
	body, _ := json.Marshal(status)
	response.StatusCode, response.Body, response.ContentLength = http.StatusUnprocessableEntity, io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

func newCreate(env *environment) *cobra.Command {
	generic := create.NewCmdCreateSecretGeneric(newFactory(env), env.IOStreams)
	generic.Use, generic.Short, generic.Long = "generic NAME", "Make a Secret from files, directories or values", ""
	generic.Example = `  muster create secret generic add-ons --from-file manifests/
  muster create secret generic bmc --from-literal username=admin --from-file password=password.txt`
	pair := create.NewCmdCreateSecretTLS(newFactory(env), env.IOStreams)
	pair.Use, pair.Short, pair.Long = "tls NAME --cert FILE --key FILE", "Make a Secret from a certificate and its key", ""
	pair.Example = "  muster create secret tls shop --cert shop.crt --key shop.key"
	for _, cmd := range []*cobra.Command{generic, pair} {
		fromKubectl(env, cmd).Args = cobra.ExactArgs(1)
	}
	return parent("create", "Make a Secret", parent("secret", "Make a Secret", generic, pair))
}
