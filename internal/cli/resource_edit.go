package cli

import (
	"github.com/spf13/cobra"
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
	cmd.Long = "Change a resource in the editor that KUBE_EDITOR or EDITOR names, or in vi. A change that is refused is opened again, with the cause."
	cmd.Example = "  muster edit cluster shop\n  muster edit template standard"
	return fromKubectl(env, cmd, "subresource")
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
