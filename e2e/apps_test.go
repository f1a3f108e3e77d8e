package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// appLab has the cluster demo, which k reaches, and an empty one named fresh.
type appLab struct {
	*lab
	k shell
}

// TestApps follows Apps on one real cluster, and their export to another. Each step builds on the last.
func TestApps(whole *testing.T) {
	t := newStory(whole)
	testenv.Need(t, "tar")
	l := &appLab{lab: realLab(t, 2)}
	l.muster("apply", "-f", "../examples/app.yaml")
	l.awaitApp("greeter", api.ReasonWaitingForCluster)
	cluster := "---\n{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: %s}, spec: {controlPlane: {count: 1}}}\n"
	l.apply(fmt.Sprintf(cluster, "demo")+fmt.Sprintf(cluster, "fresh"), "--wait")
	l.k = l.tenant("demo")
	readySince := func() string {
		return l.muster("get", "cluster", "demo", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].lastTransitionTime}`)
	}
	since := readySince()

	t.step("an App that came before its cluster answers on the floating address", l.publishes)
	t.step("failing Apps say why, and take nothing over", l.explainsFailures)
	t.step("a change of environment or of a Secret reaches the pods", l.followsChanges)
	t.step("scaling and restarting touch only that App", l.scalesAndRestarts)
	t.step("the export gives the same answers on a fresh cluster", l.exports)
	t.step("the kubectl commands of the manual work", l.runsTheManual)
	t.step("deletion removes only what the App made", l.deletesApps)
	if now := readySince(); now != since {
		t.Errorf("the cluster was Ready since %s, and is since %s", since, now)
	}
	l.muster("check")

	t.step("the Apps go with their cluster", func() {
		l.muster("delete", "cluster", "demo", "--wait=false")
		eventually(t, "the Apps have gone with their cluster", func() error { return same(l.muster("get", "apps", "-o", "name"), "") })
	})
}

func TestScalingAClustersGroups(t *testing.T) {
	l := simulatedLab(t, 4)
	l.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 1}, workers: [{name: general, count: 1}]}}`, "--wait")
	l.muster("scale", "cluster", "shop", "--replicas", "2", "--wait")
	l.muster("scale", "cluster/shop", "--group", "gateways", "--replicas", "1", "--wait")
	if err := same(l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.groups[*].ready}"), "1 2 1"); err != nil {
		t.Error(err)
	}
	l.refused(l.tryMuster("scale", "cluster", "shop", "--group", "big", "--replicas", "1"), 1, `no group "big"`, "control-plane, gateways, general")
	l.refused(l.tryMuster("scale", "cluster", "shop"), 2, "--replicas")
	l.refused(l.tryMuster("scale", "app", "none", "--replicas", "1"), 1, `"none" not found`)
}

func same(got, want string) error {
	if got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

// appYAML is an App of the cluster demo with one container, and further fields of its spec and of that.
func appYAML(name, spec, container string) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1, kind: App, metadata: {name: %s}, "+
		"spec: {cluster: demo, terminationGracePeriodSeconds: 1, containers: [{name: main, %s}], %s}}\n", name, container, spec)
}

func tellerYAML(word, password string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: %s}}\n", password) +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: registry}, stringData: {.dockerconfigjson: '{\"auths\": {}}'}}\n" +
		appYAML("teller", `imagePullSecrets: [{name: registry}], volumes: [{name: site, emptyDir: {}}, {name: db, secret: {secretName: db}}]`, `
  image: "localhost/busybox:lab", command: [sh, -c], args: ['echo $WORD $PASSWORD `+"`cat /db/password`"+` >/site/index.html; exec httpd -f -p 8080 -h /site'],
  env: [{name: WORD, value: `+word+`}, {name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}],
  volumeMounts: [{name: site, mountPath: /site}, {name: db, mountPath: /db}], resources: {requests: {cpu: 10m}},
  readiness: {port: 8080, path: /}, ports: [{port: 8080, scope: site}]`)
}

func (l *appLab) awaitApp(name, reason string) (app *api.App, message string) {
	l.t.Helper()
	eventually(l.t, name+" is "+reason, func() (err error) {
		if app, err = l.client.Apps("default").Get(l.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(app.Status.Conditions, api.AppReady)
		if ready == nil || ready.Reason != reason || ready.ObservedGeneration != app.Generation {
			return fmt.Errorf("its condition is %+v", ready)
		}
		message = ready.Message
		return nil
	})
	return app, message
}

// ask fetches a port of the cluster's floating address.
func (l *appLab) ask(port string) (string, error) {
	address := l.muster("get", "cluster", "demo", "-o", "jsonpath={.status.addresses[0]}")
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + net.JoinHostPort(address, port))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

func (l *appLab) answers(port, beginning string) {
	l.t.Helper()
	eventually(l.t, "port "+port+" answers", func() error {
		answer, err := l.ask(port)
		if err != nil {
			return err
		}
		return same(answer[:min(len(answer), len(beginning))], beginning)
	})
}

// podsOf returns the names of an App's pods that are not ending.
func (l *appLab) podsOf(app string) []string {
	return strings.Fields(l.k.kubectl("get", "pods", "-l", "muster.dev/app="+app, "-o",
		`go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`))
}

func (l *appLab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Error(err)
	}
}

func (l *appLab) publishes() {
	l.muster("apply", "-f", "../examples/app.yaml", "--wait")
	if answer, err := l.ask("8080"); !strings.HasPrefix(answer, "Hello from pod greeter-") {
		l.t.Fatalf("a Ready App answered %q, %v", answer, err)
	}
	service := l.k.kubectl("get", "service", "greeter", "-o", "jsonpath={.spec.clusterIP}")
	if described := l.muster("describe", "app", "greeter"); !regexp.MustCompile(`cluster +` + service + `:8080 +TCP`).MatchString(described) {
		l.t.Errorf("the Service's address %s is not in:\n%s", service, described)
	}
}

func (l *appLab) explainsFailures() {
	l.k.kubectl("create", "service", "clusterip", "taken", "--tcp", "80")
	const idle = `image: "localhost/busybox:lab", command: [sleep, "3600"], `
	l.apply(appYAML("taken", "", idle+`ports: [{port: 80}]`) + appYAML("huge", "", idle+`resources: {requests: {cpu: 5000}}`) +
		appYAML("imageless", "", `image: "localhost/nothing:here"`) + appYAML("crasher", "", `image: "localhost/busybox:lab", command: [sh, -c, exit 3]`))
	for name, want := range map[string]struct{ reason, words string }{
		"taken": {api.ReasonConflict, `Service "taken"`}, "huge": {api.ReasonUnschedulable, "Insufficient cpu"},
		"imageless": {api.ReasonImageMissing, "localhost/nothing:here"}, "crasher": {api.ReasonCrashLoop, "status 3"},
	} {
		if _, message := l.awaitApp(name, want.reason); !strings.Contains(message, want.words) {
			l.t.Errorf("%s says %q", name, message)
		}
	}
	l.refused(l.tryMuster("restart", "app", "huge", "--wait", "--timeout", "1s"), 1, "timed out", "app huge")
	l.muster("delete", "apps", "taken", "huge", "imageless", "crasher")
	l.check(same(l.k.kubectl("get", "service", "taken", "-o", "jsonpath={.metadata.labels}"), `{"app":"taken"}`))
}

func (l *appLab) followsChanges() {
	l.apply(tellerYAML("one", "hunter2"), "--wait")
	l.answers("1025", "one hunter2 hunter2")
	l.apply(tellerYAML("two", "hunter2"), "--wait")
	l.answers("1025", "two hunter2 hunter2")
	l.apply(tellerYAML("two", "swordfish"), "--wait")
	l.answers("1025", "two swordfish swordfish")
	l.check(same(l.k.kubectl("get", "secret", l.k.kubectl("get", "deployment", "teller", "-o", "jsonpath={..imagePullSecrets[0].name}"), "-o", "jsonpath={.type}"),
		"kubernetes.io/dockerconfigjson"))
	if shown := l.muster("get", "apps,events", "-o", "yaml") + l.k.kubectl("get", "deployments", "-o", "yaml"); strings.Contains(shown, "swordfish") {
		l.t.Errorf("a Secret's value is in:\n%s", shown)
	}
}

func (l *appLab) scalesAndRestarts() {
	neighbour, before := l.podsOf("teller"), l.podsOf("greeter")
	l.muster("scale", "app", "greeter", "--replicas", "1", "--wait")
	kept := l.podsOf("greeter")
	if len(kept) != 1 || !slices.Contains(before, kept[0]) {
		l.t.Fatalf("scaling made %v of %v", kept, before)
	}
	l.muster("restart", "app/greeter", "--wait")
	after := l.podsOf("greeter")
	if len(after) != 1 || after[0] == kept[0] {
		l.t.Fatalf("restarting made %v of %v", after, kept)
	}
	l.answers("8080", "Hello from pod "+after[0])
	l.check(same(fmt.Sprint(l.podsOf("teller")), fmt.Sprint(neighbour)))

	l.k.kubectl("delete", "service", "greeter")
	eventually(l.t, "a deleted Service is back", func() error { return l.k.tryKubectl("get", "service", "greeter").err() })
}

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func (l *appLab) exports() {
	l.k.feed(widgets).kubectl("apply", "-f", "-")
	l.k.kubectl("apply", "-f", "../examples/plain.yaml")
	l.k.kubectl("expose", "pod", "solo", "--port", "8080", "--type", "NodePort")
	l.k.kubectl("expose", "replicationcontroller", "herd", "--port", "8080")
	l.k.kubectl("create", "namespace", "toys")
	l.k.feed(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: toys}, spec: {size: 3}}`).kubectl("apply", "-f", "-")
	l.k.kubectl("delete", "service", "taken")

	dir := l.t.TempDir()
	archive := filepath.Join(dir, "application.tar.gz")
	l.muster("export", "demo", "-o", archive)
	if content := l.must(l.try("tar", "xzOf", archive)); regexp.MustCompile(`(?m)kind: Secret|^status:|^  uid:|clusterIP|nodeName|nodePort|kube-api-access`).MatchString(content) {
		l.t.Errorf("Secrets or generated fields are in:\n%s", content)
	}
	l.muster("export", "demo", "-o", archive, "--include-secrets")
	l.must(l.try("tar", "xzf", archive, "-C", dir))
	files, _ := filepath.Glob(filepath.Join(dir, "application", "*.yaml"))
	fresh := l.tenant("fresh")
	var applied []string
	for _, file := range files {
		applied = append(applied, strings.Fields(fresh.kubectl("apply", "--server-side", "-o", "name", "-f", file))...)
	}
	l.check(same(strings.Join(applied, " "), "namespace/toys customresourcedefinition.apiextensions.k8s.io/widgets.example.com secret/teller.db secret/teller.registry "+
		"service/greeter service/herd service/solo service/teller deployment.apps/greeter deployment.apps/teller pod/solo replicationcontroller/herd widget.example.com/w"))

	const script = `for name in greeter teller solo herd; do wget -qO- http://$name:8080/ | sed 's/ from pod.*//'; done`
	for _, k := range []shell{l.k, fresh} {
		eventually(l.t, "every Service answers", func() error {
			return same(k.tryKubectl("exec", "solo", "--", "sh", "-c", script).stdout, "Hello\ntwo swordfish swordfish\nsolo\nherd\n")
		})
		l.check(same(k.kubectl("get", "widget", "w", "-n", "toys", "-o", "jsonpath={.spec.size}"), "3"))
	}
}

func (l *appLab) runsTheManual() {
	manual, err := os.ReadFile("../docs/tasks/run-app.md")
	_, script, _ := strings.Cut(string(manual), "```sh\n")
	if script, _, _ = strings.Cut(script, "```"); err != nil || !strings.Contains(script, "kubectl delete") {
		l.t.Fatalf("the manual's commands are %q, %v", script, err)
	}
	l.must(l.k.with("PATH="+releaseDir+":"+os.Getenv("PATH")).try("sh", "-ec", "cd ..\n"+script))
	eventually(l.t, "only the Apps' pods are left", func() error { return same(l.k.kubectl("get", "pods,rc", "-l", "!muster.dev/app", "-o", "name"), "") })
}

func (l *appLab) deletesApps() {
	l.muster("delete", "app", "teller")
	l.check(same(l.k.kubectl("get", "deployments,services,secrets", "-l", "muster.dev/app", "-o", "name"), "deployment.apps/greeter\nservice/greeter"))
	eventually(l.t, "its pods are gone", func() error { return same(fmt.Sprint(l.podsOf("teller")), "[]") })
	if answer, err := l.ask("1025"); err == nil {
		l.t.Errorf("a deleted App answered %q", answer)
	}
	l.answers("8080", "Hello from pod greeter-")
}
