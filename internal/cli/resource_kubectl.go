package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

var (
	typeNames     = []string{"hosts", "clusters", "clustertemplates", "apps", "snapshots", "releases", "images", "pools", "tenants", "members", "siteconfigs", "secrets", "events", "namespaces"}
	resourceTypes = "The types are " + strings.Join(typeNames[:len(typeNames)-1], ", ") + " and " + typeNames[len(typeNames)-1] + "."
)

// kubectlUsage matches kubectl's complaints about a command line, which have no type of their own.
var kubectlUsage = regexp.MustCompile(`(?i)^(error: )?(` + strings.Join([]string{
	`(?s:.*)' for help and examples$`, `you must (specify|provide)`, `must specify one of -f`, `unable to match a printer`,
	`invalid (dry-run|cascade)`, `invalid - validate`, `resource\(s\) were provided, but no name`, `unrecognized condition`,
	`there is no need to specify a resource type`, `arguments in resource/name form`, `name cannot be provided when`,
	`cannot set --all and`, `--\S+ (option )?(only works|doesn't work|cannot be used|is required)`, `.*--for\b.*(specif|require)`,
	`a resource cannot be retrieved by name across`,
}, "|") + `)`)

var kubectlHints = regexp.MustCompile(`\s*(See '.*' for help and examples|ensure CRDs are installed first|Example resource specifications include:(?s:.*))`)

var apiResourcesHint = regexp.MustCompile(`Use "\w+ api-resources" for a complete list of supported resources.\s*(Use "\w+ explain(?s:.*))?`)

// kubectlExit is what kubectl would have printed before exiting.
type kubectlExit string

// fromKubectl makes a command whose Run is in kubectl's manner behave like Muster's others: it reads Muster's kubeconfig,
// returns instead of exiting, and ends on a signal. The named flags mean nothing to a manager, and are hidden.
func fromKubectl(env *environment, cmd *cobra.Command, hidden ...string) *cobra.Command {
	for _, name := range hidden {
		_ = cmd.Flags().MarkHidden(name) // A flag that kubectl has dropped needs no hiding.
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = strings.ReplaceAll(flag.Usage, "kubectl ", "muster ") })
	cmd.ValidArgsFunction, cmd.DisableFlagsInUseLine = nil, false
	run := cmd.Run
	cmd.Run = nil
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !cmd.Flags().Changed("filename") && !cmd.Flags().Changed("kustomize") && !cmd.Flags().Changed("raw") {
			if cmd.Name() == "apply" {
				return usagef("name the input with -f")
			}
			return usagef("name a type, or a file with -f. %s", resourceTypes)
		}
		if err := env.findConfig(); err != nil {
			return err
		}
		var input standIn
		if cmd.Flags().Changed("filename") && !cmd.Flags().Changed("raw") && cmd.Name() != "apply" {
			var err error
			defer func() { _ = os.RemoveAll(input.dir) }()
			if input, err = newStandIn(cmd, env); err != nil {
				return err
			}
		}
		return runKubectl(env, cmd, input, func() { run(cmd, args) })
	}
	return cmd
}

func runKubectl(env *environment, cmd *cobra.Command, input standIn, run func()) error {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	cmdutil.BehaviorOnFatal(func(message string, _ int) { panic(kubectlExit(message)) })
	done := make(chan error, 1)
	go func() {
		defer func() {
			switch cause := recover().(type) {
			case nil:
				done <- nil
			case kubectlExit:
				if input.path != "" {
					cause = kubectlExit(strings.ReplaceAll(string(cause), input.path, input.input))
				}
				done <- cause.report(env, cmd)
			default:
				panic(cause)
			}
		}()
		run()
	}()
	select {
	case err := <-done:
		return err
	case <-cmd.Context().Done():
		return errors.New("interrupted")
	}
}

func (e kubectlExit) report(env *environment, cmd *cobra.Command) error {
	original := strings.TrimSpace(string(e))
	message := apiResourcesHint.ReplaceAllString(kubectlHints.ReplaceAllString(original, ""), resourceTypes)
	message = strings.ReplaceAll(message, "'kubectl get", "'muster get")
	switch {
	case kubectlUsage.MatchString(original):
		return usagef("%s", cmp.Or(strings.TrimPrefix(message, "error: "), original))
	case strings.Contains(message, "doesn't have a resource type"), strings.Contains(message, "no matches for kind"):
		message += "\n" + resourceTypes + " Anything else goes to a cluster itself: see `muster kubeconfig --help`."
	}
	if message != "" {
		fmt.Fprintln(env.ErrOut, message+env.suggestion(cmd, errors.New(original)))
	}
	return exitStatus(exitFailed)
}
