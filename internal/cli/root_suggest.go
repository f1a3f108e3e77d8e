package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/text"
)

// kubectl's commands hand on only the text of an error.
var (
	noSuchObject = regexp.MustCompile(`([a-z]+)(?:\.muster\.dev)? "([^"]+)" not found|there is no ([a-z]+) "([^"]+)"`)
	noSuchType   = regexp.MustCompile(`doesn't have a resource type "([^"]+)"`)
)

// suggestion returns a line to add to an error that a mistyped name may have caused, or "".
func (e *environment) suggestion(cmd *cobra.Command, err error) string {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var flags []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				flags = append(flags, flag.Name)
			}
		})
		return didYouMean("--", text.Nearest(unknown.GetSpecifiedName(), flags))
	}
	if args := cmd.Flags().Args(); len(args) > 0 && err.Error() == fmt.Sprintf("unknown command %q for %q", args[0], cmd.CommandPath()) {
		var commands []string
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				commands = append(commands, child.Name())
			}
		}
		return didYouMean("", text.Nearest(args[0], commands))
	}
	if match := noSuchType.FindStringSubmatch(err.Error()); match != nil {
		return didYouMean("", text.Nearest(strings.TrimSuffix(match[1], "s")+"s", typeNames))
	}
	match := noSuchObject.FindStringSubmatch(err.Error())
	if match == nil {
		return ""
	}
	resource, name := strings.TrimSuffix(cmp.Or(match[1], match[3]), "s"), cmp.Or(match[2], match[4])
	// A lab's machines are no resources, and its commands read no kubeconfig.
	if !isType(resource) || *e.kube.KubeConfig == "" {
		return ""
	}
	names := e.namesOf(cmd.Context(), resource)
	if slices.Contains(names, name) {
		return ""
	}
	for _, object := range e.lookUp(cmd.Context(), resource, metav1.NamespaceAll) {
		if object.Name == name && object.Namespace != "" {
			return fmt.Sprintf("\nNamespace %s has one of that name: add --namespace %[1]s.", object.Namespace)
		}
	}
	return didYouMean("", text.Nearest(name, names))
}

func didYouMean(prefix string, names []string) string {
	// Many that are equally near say nothing about which was meant.
	if len(names) == 0 || len(names) > 3 {
		return ""
	}
	return "\nDid you mean " + prefix + strings.Join(names, " or "+prefix) + "?"
}
