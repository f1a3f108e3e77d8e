package architecture

import (
	"regexp"
	"strings"
	"testing"
)

// Of the files that match among, only those that match only may have the code.
var places = []struct{ code, among, only, why string }{
	{
		`\bos\.Std(out|err)\b|\bfmt\.Print|\bscreen\.Terminal\(|"/dev/(tty|stdout|stderr)"`, `internal/.*\.go`,
		"internal/(" + strings.Join([]string{
			`cli/root`,                // makes the streams
			`cli/progress/display`,    // draws, and cleans each line itself
			`cli/env_output`,          // only asks whether there is a terminal
			`agent/selfupgrade/trial`, // hands them to another muster
			`lab/qemu/bare_run`,       // hands them, which are a log file, to QEMU
			`testenv/seal_linux`,
			`.*_test`,
		}, "|") + `)\.go`,
		"only the environment's Out and ErrOut, and loggers, keep control characters from a terminal",
	},
	{
		`\) Reconcile\(.*controller\.Queue`, `internal/.*\.go`, `internal/manager/controller/.*|.*_test\.go`,
		"every reconciler of the manager's loop lives under internal/manager/controller",
	},
	{
		`\.Handle(Func)?\(`, `internal/manager/.*\.go`, `internal/manager/(routes\.go|route/.*|kv/.*)|.*_test\.go`,
		"the manager's routes are all registered in internal/manager/routes.go",
	},
	{
		`\b[cC]luster\.Spec\.(Version|ControlPlane|Workers|Gateways|Network|Backup|Rollout|Manifests|ExtraArgs|Files|Ingress|Metrics|Wipe|Maintenance|DeletionProtection)\b`,
		`internal/manager/.*\.go`, `internal/manager/(effective/.*|admission/template|actions/revive|controller/template/survey|.*_test)\.go`,
		"a cluster runs by InEffect(), which has its template's fields and autoscaling's counts",
	},
	{
		`Command(Context)?\(([^"]*, )?"go"`, `.*\.go`, ``,
		"the go command may want modules that `make tools` has not fetched, and `make test` must work with no network",
	},
}

func TestCodeIsInItsPlace(t *testing.T) {
	for _, rule := range places {
		code := regexp.MustCompile(rule.code)
		for path, content := range files(t, rule.among) {
			if found := code.FindString(content); found != "" && !matches(rule.only, path) {
				t.Errorf("%s has %s, but %s", path, found, rule.why)
			}
		}
	}
}
