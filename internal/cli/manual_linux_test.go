package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/muster/muster/internal/manual"
)

var rewriteReference = flag.Bool("rewrite-reference", false, "write docs/reference instead of comparing it")

var (
	// commandLine matches from "muster" to the end of that command in a shell's line.
	commandLine = regexp.MustCompile(`(?m)(?:^|[(|;&]|\$ |sudo|=\S*|--) *(?:\S*bin/)?muster ((?:"[^"\n]*"|'[^'\n]*'|[^\n"'|;&<>()#\\])*)`)
	inlineCode  = regexp.MustCompile("`([^`]+)`")
	word        = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	commandName = regexp.MustCompile(`^[a-z][a-z-]*$`)
)

func bareRoot(t *testing.T) *cobra.Command {
	// Some flags take their defaults from these.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MUSTER_") {
			t.Setenv(name, "")
		}
	}
	return newCommandLine(newEnvironment(genericiooptions.NewTestIOStreamsDiscard()))
}

// commandsIn returns the commands that a script calls, and what is wrong with their names and flags.
func commandsIn(root *cobra.Command, script string) (called []*cobra.Command, problems []string) {
	for _, match := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		words := word.FindAllString(strings.NewReplacer("[", "", "]", "").Replace(match[1]), -1)
		if end := slices.Index(words, "--"); end >= 0 {
			words = words[:end]
		}
		cmd, rest, _ := root.Find(words)
		called = append(called, cmd)
		cmd.InitDefaultHelpFlag()
		if len(rest) > 0 && commandName.MatchString(rest[0]) && cmd.HasSubCommands() && (cmd.Args == nil || cmd.Args(cmd, rest[:1]) != nil) {
			problems = append(problems, fmt.Sprintf("`muster %s`: %s has no command %s", match[1], cmd.CommandPath(), rest[0]))
			continue
		}
		for _, given := range rest {
			name, _, _ := strings.Cut(given, "=")
			long, isLong := strings.CutPrefix(name, "--")
			if isLong && cmd.Flag(long) == nil || !isLong && len(name) == 2 && name[0] == '-' && cmd.Flags().ShorthandLookup(name[1:]) == nil {
				problems = append(problems, fmt.Sprintf("`muster %s`: %s has no flag %s", match[1], cmd.CommandPath(), name))
			}
		}
	}
	return called, problems
}

func TestCommandsInFindsFaults(t *testing.T) {
	for _, script := range []string{"muster gte hosts", "sudo bin/muster host mend h1", "x=$(muster get hosts --colour)", "a | muster apply \\\n -z", "muster agent instal"} {
		if _, problems := commandsIn(bareRoot(t), script); len(problems) != 1 {
			t.Errorf("%q: found %q", script, problems)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root := bareRoot(t)
	for _, cmd := range manual.Commands(root) {
		called, problems := commandsIn(root, cmd.Example)
		for _, problem := range problems {
			t.Errorf("in the example of %s: %s", cmd.CommandPath(), problem)
		}
		if !slices.Contains(called, cmd) && (len(called) == 0 || !manual.OnlyHoldsOthers(cmd)) {
			t.Errorf("the help of %s has no example of it", cmd.CommandPath())
		}
	}
}

func TestPagesNameOnlyCommandsThatExist(t *testing.T) {
	root := bareRoot(t)
	pages, err := manual.Pages("../..")
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for path, page := range pages {
		scripts := manual.Blocks(page, "sh")
		for _, match := range inlineCode.FindAllStringSubmatch(manual.Prose(page), -1) {
			scripts = append(scripts, strings.ReplaceAll(match[1], "\n", " "))
		}
		called, problems := commandsIn(root, strings.Join(scripts, "\n"))
		total += len(called)
		for _, problem := range problems {
			t.Errorf("%s: %s", path, problem)
		}
	}
	if total == 0 {
		t.Error("found no command")
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	resources, err := manual.API()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"cli.md": manual.CLI(bareRoot(t)), "api.md": resources} {
		path := filepath.Join("../../docs/reference", name)
		if *rewriteReference {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("docs/reference/%s is out of date. Run `make reference`, and commit the result", name)
		}
	}
}
