package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/cmd/get"
	"k8s.io/kubectl/pkg/cmd/wait"
)

func newGet(env *environment) *cobra.Command {
	cmd := get.NewCmdGet("muster", newFactory(env), env.IOStreams)
	cmd.Use, cmd.Short = "get TYPE [NAME...]", "List resources, or print them as YAML or JSON"
	cmd.Long = cmd.Short + ".\n\n" + resourceTypes
	cmd.Example = `  muster get hosts -l rack=r1 -o wide
  muster get clusters --all-namespaces --watch
  muster get cluster shop -o jsonpath='{.status.endpoint}'`
	return fromKubectl(env, cmd, "subresource", "server-print")
}

func newWait(env *environment) *cobra.Command {
	cmd := wait.NewCmdWait(newFactory(env), env.IOStreams)
	cmd.Use, cmd.Short, cmd.Long = "wait TYPE/NAME... --for CONDITION", "Wait until resources meet a condition", ""
	cmd.Example = `  muster wait cluster/shop --for condition=Ready --timeout 5m
  muster wait hosts --all --for jsonpath='{.status.phase}'=Available
  muster wait cluster/shop --for delete`
	return fromKubectl(env, cmd)
}
