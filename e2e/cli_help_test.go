package e2e

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

const withPasswords = `
apiVersion: v1
kind: Secret
metadata: {name: vault}
stringData: {key: sesame-in-a-secret}
---
apiVersion: muster.dev/v1
kind: App
metadata: {name: web, annotations: {note: sesame-in-a-note}}
spec:
  cluster: shop
  containers:
    - {name: web, image: web, args: [--key=sesame-in-a-flag], env: [{name: DSN, value: sesame-in-a-variable}]}
`

func TestTheCommandLineHelps(t *testing.T) {
	l := simulatedLab(t, 3)
	l.apply(clusterOf("shop", "controlPlane: {count: 1}"), "--wait")
	l.apply(clusterOf("bank", "controlPlane: {count: 1}"), "--wait", "-n", "money")
	l.apply(clusterOf("vast", "controlPlane: {count: 5}"), "-n", "money")
	l.apply(withPasswords)
	for name, test := range map[string]func(*lab){
		"completion": testCompletion, "suggestions": testSuggestions, "describe": testDescribe, "colour": testColour,
		"console": testConsoleCommand, "bundle": testSupportBundle,
	} {
		t.Run(name, func(t *testing.T) {
			own := *l
			own.t = t
			test(&own)
		})
	}
	testWithoutAManager(l)
}

func testCompletion(l *lab) {
	for line, want := range map[string]string{
		"get cl": "clusters clustertemplates", "describe cluster ": "shop", "wait cluster/": "cluster/shop", "kubeconfig -n money b": "bank", "host logs h1 ": "",
		"host cordon h2 ": "h1 h3", "host power on ": "h1 h2 h3", "scale ": "app cluster", "restart app ": "web", "get apps -n m": "money",
		"get hosts --config /nowhere ": "",
	} {
		offered, _, _ := strings.Cut(l.muster(append([]string{"__complete"}, strings.Split(line, " ")...)...), ":")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			l.t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	l.says(l.must(l.try("bash", "-ec", `source <("$0" completion bash); complete -p muster`, musterPath)), "__start_muster")
	l.refused(l.tryMuster("completion", "csh"), 2, "csh")
}

func testSuggestions(l *lab) {
	for line, want := range map[string]string{
		"descibe": "describe", "host cordn h1": `"cordon"`, "agent instal": "Did you mean install?", "apply --wiat": "Did you mean --wait?",
		"get clsuters": "Did you mean clusters?", "describe cluster shpo": "Did you mean shop?", "kubeconfig shpo": "Did you mean shop?",
		"host check hh2": "Did you mean h2?", "get cluster bank": "add --namespace money",
	} {
		if wrong := l.tryMuster(strings.Fields(line)...); wrong.status == 0 || !strings.Contains(wrong.stderr, want) {
			l.t.Errorf("want %q from %s", want, wrong)
		}
	}
	if far := l.tryMuster("get", "cluster", "warehouse"); strings.Contains(far.stderr, "Did you mean") {
		l.t.Errorf("want no suggestion from %s", far)
	}
}

func testDescribe(l *lab) {
	l.says(l.muster("describe", "cluster", "shop"), "Events:\n", "Next:       muster kubeconfig shop")
	l.muster("wait", "cluster/vast", "-n", "money", "--for", "condition=Ready=False")
	l.says(l.muster("describe", "cluster", "vast", "-n", "money"), "State:      Unschedulable: ")
	l.says(l.muster("describe", "hosts"), "State:      active", "State:      available")
	l.says(l.muster("get", "hosts,clusters,apps,pools,members", "-o", "wide"), "MEMORY", "SERVICES", "MESSAGE", "CUT", "ASSIGNMENT")
}

func testColour(l *lab) {
	testenv.Need(l.t, "script")
	file := l.save(clusterOf("shop", "controlPlane: {count: 1}"))
	for variable, want := range map[string]string{"NO_COLOR=": "\x1b[32m✓", "NO_COLOR=1": "  ✓ h"} {
		terminal := l.with("TERM=xterm", "SHELL=/bin/sh", "MUSTER="+musterPath, "FILE="+file, variable)
		l.says(l.must(terminal.try("script", "-qec", `"$MUSTER" apply -f "$FILE" --wait`, os.DevNull)), want)
	}
}

func testConsoleCommand(l *lab) {
	browser := filepath.Join(l.t.TempDir(), "browser")
	l.ok(os.WriteFile(browser, []byte("#!/bin/sh\nprintf %s \"$1\" >\"$0.url\"\n"), 0o700))
	console := l.with("BROWSER="+browser).command(l.t.Context(), musterPath, "console")
	stdout, err := console.StdoutPipe()
	if err == nil {
		err = console.Start()
	}
	l.ok(err)
	printed, _ := bufio.NewReader(stdout).ReadString('\n')
	printed = strings.TrimSpace(printed)
	eventually(l.t, "a browser is opened", func() error { return l.try("test", "-s", browser+".url").err() })
	opened := l.must(l.try("cat", browser+".url"))
	response, err := http.Get(opened)
	l.ok(err)
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	l.says(string(page), "<title>Muster</title>")
	if response.Request.URL.String() != printed || strings.Contains(opened, filepath.Base(printed)) {
		l.t.Errorf("the browser should get from %s to %s, without the secret on its command line", opened, printed)
	}
	l.refused(l.tryMuster("console", "--port", response.Request.URL.Port()), 1, "in use", "another --port")
	_ = console.Process.Signal(syscall.SIGINT)
	if err := console.Wait(); err != nil {
		l.t.Error(err)
	}
}

func testSupportBundle(l *lab) {
	dir := l.t.TempDir()
	bundle, kubeconfig := filepath.Join(dir, "bundle.tar.gz"), filepath.Join(dir, "money.kubeconfig")
	content := func() string { return l.must(l.try("tar", "xOf", bundle)) }
	lacks := func(words ...string) {
		for _, word := range words {
			if all := content(); strings.Contains(all, word) {
				l.t.Errorf("the bundle holds %q:\n%s", word, all)
			}
		}
	}
	token := l.muster("token", "create")
	l.feed("the journal: joined with "+token+" and sesame-in-a-variable").muster("support-bundle", "-o", bundle, "--log", "/dev/stdin")
	l.says(l.must(l.try("tar", "tf", bundle)), "bundle.yaml", "check.yaml", "metrics.txt", "resources/hosts.yaml", "resources/events.yaml", "/checks.yaml")
	l.says(content(), "name: bank", "name: DSN", "the journal: joined with REDACTED")
	lacks("sesame", strings.Split(token, ".")[2], "kind: Secret", "missing:")

	l.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: money}}")
	l.ok(os.WriteFile(kubeconfig, []byte(l.muster("token", "create", "--role", "tenant", "-n", "money", "-o", "kubeconfig")), 0o600))
	for _, limit := range []string{"--config=" + kubeconfig, "--namespace=money"} {
		l.muster("support-bundle", "-o", bundle, limit)
		l.says(content(), "name: bank", "cluster: money/bank")
		lacks("name: shop", "default/shop", "missing:")
	}

}

func testWithoutAManager(l *lab) {
	bundle := filepath.Join(l.t.TempDir(), "bundle.tar.gz")
	l.muster("lab", "kill", "m1")
	l.refused(l.feed("last words").tryMuster("support-bundle", "-o", bundle, "--log", "/dev/stdin"), 1, "incomplete")
	l.says(l.must(l.try("tar", "xOf", bundle)), "last words", "missing:")
	l.refused(l.tryMuster("console"), 1, "cannot be read")
}
