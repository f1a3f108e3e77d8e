package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/text"
)

// lookUpWithin bounds the request behind a completion or a suggestion, which nobody wants to wait for.
const lookUpWithin = 3 * time.Second

func newCompletion(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "completion (bash | zsh | fish)", Short: "Print a script that completes commands, flags and the names of resources",
		ValidArgs: []string{"bash", "zsh", "fish"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		Example: `  source <(muster completion bash)
  muster completion zsh > "${fpath[1]}/_muster"
  muster completion fish > ~/.config/fish/completions/muster.fish`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "zsh":
				return cmd.Root().GenZshCompletion(env.Out)
			case "fish":
				return cmd.Root().GenFishCompletion(env.Out, true)
			}
			return cmd.Root().GenBashCompletionV2(env.Out, true)
		},
	}
}

// addCompletions has each command complete what its usage line says that it takes.
func addCompletions(env *environment, cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		addCompletions(env, child)
	}
	if !cmd.HasParent() {
		_ = cmd.RegisterFlagCompletionFunc("namespace", env.completeNames("namespaces", true))
	}
	for flag, resource := range map[string]string{"host": "hosts", "cluster": "clusters"} {
		if cmd.Flags().Lookup(flag) != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag, env.completeNames(resource, true))
		}
	}
	words := strings.Fields(strings.NewReplacer("(", "", ")", "", "[", "", "]", "").Replace(cmd.Use))
	if cmd.ValidArgsFunction != nil || cmd.ValidArgs != nil || len(words) < 2 {
		return
	}
	first, several := strings.CutSuffix(words[1], "...")
	types := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return !isType(word) })
	switch {
	case strings.HasPrefix(first, "TYPE"):
		cmd.ValidArgsFunction = env.completeTypeAndNames(typeNames)
	case len(types) > 0:
		cmd.ValidArgsFunction = env.completeTypeAndNames(types)
	case isType(strings.ToLower(first)):
		cmd.ValidArgsFunction = env.completeNames(strings.ToLower(first), several)
	case first == "NAME" && isType(cmd.Name()):
		cmd.ValidArgsFunction = env.completeNames(cmd.Name(), several)
	case first == "NAME" && isType(cmd.Parent().Name()):
		cmd.ValidArgsFunction = env.completeNames(cmd.Parent().Name(), several)
	}
}

func isType(singular string) bool { return slices.Contains(typeNames, singular+"s") }

func (e *environment) completeNames(resource string, several bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 && !several {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(e.namesOf(cmd.Context(), resource), args, "", typed)
	}
}

func (e *environment) completeTypeAndNames(types []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if resource, _, isPair := strings.Cut(typed, "/"); isPair {
			return offer(e.namesOf(cmd.Context(), resource), args, resource+"/", typed)
		}
		if len(args) == 0 {
			return offer(types, nil, "", typed)
		}
		return offer(e.namesOf(cmd.Context(), args[0]), args, "", typed)
	}
}

func offer(names, given []string, prefix, typed string) (offered []string, _ cobra.ShellCompDirective) {
	for _, name := range names {
		if word := prefix + name; strings.HasPrefix(word, typed) && text.Line(word) == word && !slices.Contains(given, word) {
			offered = append(offered, word)
		}
	}
	return offered, cobra.ShellCompDirectiveNoFileComp
}

// namesOf lists the names of a type's resources in the caller's namespace, or nothing if that fails.
func (e *environment) namesOf(ctx context.Context, resource string) []string {
	namespace, err := e.namespace()
	if err != nil {
		return nil
	}
	var names []string
	for _, object := range e.lookUp(ctx, resource, namespace) {
		names = append(names, object.Name)
	}
	return names
}

// lookUp takes a type in the singular or the plural.
func (e *environment) lookUp(ctx context.Context, resource, namespace string) []metav1.PartialObjectMetadata {
	ctx, cancel := context.WithTimeout(ctx, lookUpWithin)
	defer cancel()
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	found := make(chan []metav1.PartialObjectMetadata, 1)
	// Discovery takes no context.
	go func() {
		objects, _ := e.listMetadata(ctx, resource, namespace)
		found <- objects
	}()
	select {
	case objects := <-found:
		return objects
	case <-ctx.Done():
		return nil
	}
}

func (e *environment) listMetadata(ctx context.Context, resource, namespace string) ([]metav1.PartialObjectMetadata, error) {
	factory := newFactory(e)
	mapper, err := factory.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	kind, err := mapper.KindFor(schema.ParseGroupResource(resource).WithVersion(""))
	if err != nil {
		return nil, err
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind())
	if err != nil {
		return nil, err
	}
	if mapping.Scope == meta.RESTScopeRoot {
		namespace = metav1.NamespaceAll
	}
	config, err := factory.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	objects, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := objects.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
