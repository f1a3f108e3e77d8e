package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/manual"
)

var (
	// tenantsCommands are those that need no administrator. A new command is an administrator's until it is listed here.
	tenantsCommands = []string{
		"apply", "backup", "completion", "console", "delete", "describe", "export", "get", "kubeconfig", "pause", "plan", "reboot", "restart", "restore",
		"edit", "login", "logout", "resume", "rotate ca", "scale", "support-bundle", "upgrade", "version", "wait",
		"host check", "host drain", "host uncordon", "host erase-volumes", "host logs", "host power cycle", "host rejoin", "host replace",
	}
	// namespacedCommands always name an object in a namespace.
	namespacedCommands = []string{"export", "kubeconfig", "pause", "reboot", "restart", "restore accept cluster", "resume", "rotate ca", "scale", "upgrade"}
	namespacedTypes    = []string{"cluster", "app", "snapshot", "secret", "event"}
	// tenantsTypes are the others that a tenant may read.
	tenantsTypes = []string{"host", "clustertemplate", "release", "image", "siteconfig", "tenant", "namespace"}

	// administratorsOnly matches the files whose messages no tenant or viewer gets: they come from a machine's own commands,
	// or in answer to a request that only an administrator, an agent or a manager may make.
	administratorsOnly = regexp.MustCompile(`^(api/validate_(release|image)\.go|internal/(` + strings.Join([]string{
		`(lab|enroll|release|osimage|waves)/.*`, `agent/(identity|join)\.go`, `protocol/token\.go`, `machine/netboot/.*`,
		`cli/(agent|host_(clear|enroll|install|revoke)|image|lab|member|release|server|site_(backup_disk|restore|rotate)|template_rollout|tenant_offboard|token)(_\w+)?\.go`,
		`manager/(founding|key|site_ca|site_key)\.go`, `manager/(controller/(agents|files|recovery|rekey|siteca|template)|filestore|kv|membership/joining|xds)/.*`,
		`manager/auth/(agent|certificate|manager_token|token)\.go`,
		`manager/(actions/install|admission/(cards|host|image|namespace|tenancy)|controller/tenancy/estate|apiserver/(releases|images)|backup/file|controller/host/clear|fleet/(join|renew|stream|supply)|store/image)\.go`,
	}, "|") + `))$`)

	// fitted are the functions in other files that give an administrator's commands only to an administrator.
	fitted = []string{
		"internal/diagnosis/host.go OfHost", "internal/diagnosis/diagnosis.go OfTemplate", "internal/manager/admission/template.go CheckTemplateChange",
		"internal/manager/auth/access_token.go noToken",
		"internal/manager/auth/confirm.go Confirm", "internal/manager/auth/confirm.go confirmLogins", "internal/manager/record/install_events.go Again",
	}

	// A command is in backticks, or is all of its string. The one that ends a pipeline counts.
	quotedCommand = regexp.MustCompile("(?:`|^|\\| )muster ([a-z][^`|]*)(?:`|$)")
	sentenceEnd   = regexp.MustCompile(`[.!?] +[A-Z…]`)
	// knowable are the placeholders for what whoever writes a message has at hand.
	knowable = regexp.MustCompile(`\b(NAME|HOST|CLUSTER|APP|NAMESPACE|NS|SNAPSHOT|TENANT)\b`)
)

// faultsOf says what keeps the reader of a message from running its commands as they stand, and how many commands it has.
func faultsOf(t *testing.T, m message) (faults []string, commands int) {
	for _, at := range quotedCommand.FindAllStringSubmatchIndex(m.text, -1) {
		line := strings.TrimSpace(m.text[at[2]:at[3]])
		root := bareRoot(t)
		cmd, rest, _ := root.Find(strings.Fields(line))
		if cmd == root && m.text[at[0]] != '`' {
			// It is a sentence about the program.
			continue
		}
		commands++
		fault := func(what string) { faults = append(faults, "`muster "+line+"` "+what) }
		if _, problems := commandsIn(root, "muster "+line); len(problems) > 0 {
			faults = append(faults, problems...)
			continue
		}
		// A flag's value may be one that the program fills in, so only the words are parsed.
		if err := cmd.Flags().ParseAll(rest, func(flag *pflag.Flag, _ string) error { flag.Changed = true; return nil }); err != nil {
			fault("does not parse: " + err.Error())
			continue
		}
		if cmd.Flags().Changed("help") {
			continue
		}
		args := cmd.Flags().Args()
		// What is filled in last may be flags.
		fits := cmd.ValidateArgs(args) == nil || len(args) > 0 && args[len(args)-1] == known && cmd.ValidateArgs(args[:len(args)-1]) == nil
		if !fits || manual.OnlyHoldsOthers(cmd) || len(args) == 0 && lacksInput(cmd) {
			fault("lacks its arguments, or has too many")
		}
		if placeholder := knowable.FindString(line); placeholder != "" {
			fault("has " + placeholder + " in place of the real name")
		}
		namespaced, forTenants := scopeOf(cmd, args)
		if namespaced && !cmd.Flags().Changed("namespace") && !cmd.Flags().Changed("all-namespaces") {
			fault("lacks -n")
		}
		sentence := m.text[:at[0]]
		if ends := sentenceEnd.FindAllStringIndex(sentence, -1); len(ends) > 0 {
			sentence = sentence[ends[len(ends)-1][0]:]
		}
		if !forTenants && !administratorsOnly.MatchString(m.path) && !slices.Contains(fitted, m.path+" "+m.function) && !strings.Contains(sentence, "dministrator") {
			fault(`is only for administrators, and a tenant or viewer may read this; say "have an administrator run"`)
		}
	}
	return faults, commands
}

// lacksInput is for the commands that have no arguments, and would say so only once they run.
func lacksInput(cmd *cobra.Command) bool {
	switch cmd.CommandPath() {
	case "muster apply", "muster get", "muster describe", "muster delete", "muster wait":
		return !cmd.Flags().Changed("filename")
	case "muster backup", "muster restore":
		return !cmd.Flags().Changed("cluster") && !cmd.Flags().Changed("from")
	}
	return false
}

func scopeOf(cmd *cobra.Command, args []string) (namespaced, forTenants bool) {
	name := strings.TrimPrefix(cmd.CommandPath(), "muster ")
	namespaced, forTenants = slices.Contains(namespacedCommands, name), slices.Contains(tenantsCommands, name)
	switch {
	case name == "backup" || name == "restore":
		return cmd.Flags().Changed("cluster"), cmd.Flags().Changed("cluster")
	case name == "export":
		return true, !cmd.Flags().Changed("pki")
	case slices.Contains([]string{"get", "describe", "delete", "edit", "wait"}, name) && len(args) > 0:
		kinds, _, _ := strings.Cut(args[0], "/")
		for kind := range strings.SplitSeq(kinds, ",") {
			kind = strings.TrimSuffix(kind, "s")
			inNamespace := slices.Contains(namespacedTypes, kind) || kind == known
			namespaced = namespaced || inNamespace
			forTenants = forTenants && (inNamespace || name != "delete" && slices.Contains(tenantsTypes, kind))
		}
	}
	return namespaced, forTenants
}

func TestEveryNextStepCanBeRunByItsReader(t *testing.T) {
	messages, err := allMessages(os.DirFS("../.."))
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, m := range messages {
		faults, commands := faultsOf(t, m)
		total += commands
		for _, fault := range faults {
			t.Errorf("%s:%d: %s", m.path, m.line, fault)
		}
	}
	if total < 100 {
		t.Errorf("found only %d commands", total)
	}
}

func TestFaultyNextStepsAreFound(t *testing.T) {
	for expression, want := range map[string]string{
		`f("Run 'muster resume %s -n %s'", name, namespace)`:                   "",
		`f("%d fail. Run 'muster resume %[3]s'", count, other, text.Ref(key))`: "",
		`"muster resume " + text.Ref(key)`:                                     "",
		`"Wait, or have an administrator run 'muster check'"`:                  "",
		`"See 'muster restore --help', or 'muster get hosts'"`:                 "",
		`"muster is linked statically"`:                                        "",
		`f("Run 'muster resume %s'", name)`:                                    "lacks -n",
		`"See 'muster get hosts," + "snapshots'"`:                              "lacks -n",
		`"muster restore --cluster " + name`:                                   "lacks -n",
		`"Run 'muster host mend h1'"`:                                          "has no command mend",
		`"Run 'muster get hosts --colour'"`:                                    "has no flag --colour",
		`"Run 'muster host replace'"`:                                          "lacks its arguments",
		`"Run 'muster host replace NAME'"`:                                     "real name",
		`"Run 'muster host forget " + name + "'"`:                              "only for administrators",
		`"See 'muster get members'"`:                                           "only for administrators",
		`"An administrator did that. Run 'muster check'"`:                      "only for administrators",
	} {
		messages, err := messagesIn("internal/manager/x.go", "package x; var _ = "+strings.ReplaceAll(expression, "'", "`"))
		if err != nil || len(messages) != 1 {
			t.Fatalf("%s: found %v, %v", expression, messages, err)
		}
		if faults, _ := faultsOf(t, messages[0]); want == "" && len(faults) > 0 || want != "" && (len(faults) != 1 || !strings.Contains(faults[0], want)) {
			t.Errorf("%s: found %q, want %q", expression, faults, want)
		}
	}
}
