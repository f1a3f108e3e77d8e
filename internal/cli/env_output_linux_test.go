package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
	"github.com/muster/muster/internal/text"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	// hostile has one of each sort of control character, and a row of its own.
	hostile = "EVIL\x1b[2J\x1b]0;title\a\b\x7f\u009b2J\u202egnp\r\nFORGED\trow"
	binary  = "\x00\x1b\xff\x9b\r\n\xe2\x80"
)

// hostileSite serves Muster's real API over records that admission would now refuse, and a host that answers in kind.
// It returns the kubeconfig's path.
func hostileSite(t *testing.T) string {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(records.Close)
	named := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: "uid", Annotations: map[string]string{"note": hostile}}
	}
	failing := []metav1.Condition{{Type: api.ClusterReady, Status: metav1.ConditionFalse, Reason: api.ReasonHostFailing, Message: hostile}}
	err = records.Update(t.Context(), func(tx *store.Tx) error {
		// The transaction fails if any write does.
		_ = record.Secrets.Put(tx, &corev1.Secret{ObjectMeta: named("default", "typed"), Type: hostile})
		// The YAML printer refuses DEL and C1.
		_ = record.Secrets.Put(tx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "turned"}, Type: "EVIL\u202egnp"})
		_ = record.Secrets.Put(tx, &corev1.Secret{
			ObjectMeta: named("default", "token"), Type: corev1.SecretTypeServiceAccountToken, Data: map[string][]byte{"token": []byte(hostile + binary)},
		})
		shop := &api.Cluster{ObjectMeta: named("default", "shop"), Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}}, Status: api.ClusterStatus{Conditions: failing}}
		_ = record.Clusters.Put(tx, shop)
		host := &api.Host{ObjectMeta: named("", "h1"), Status: api.HostStatus{
			Phase: api.HostClaimed, Facts: api.HostFacts{OS: hostile}, Progress: &api.HostProgress{Step: hostile, Problem: hostile, Program: "etcd"},
			Claim: &api.HostClaim{Cluster: "default/shop"},
		}}
		host.Labels = map[string]string{api.LabelNamespace: "default", api.LabelCluster: "shop"}
		_ = record.Hosts.Put(tx, host)
		return record.AddEvent(tx, "Cluster", shop, record.Event{Reason: "Told", Message: hostile})
	})
	if err != nil {
		t.Fatal(err)
	}
	resources, err := apiserver.New(apiserver.Config{
		Store: records, Address: "127.0.0.1:1", Authorizer: authorizerfactory.NewAlwaysAllowAuthorizer(), HasFile: func(string) bool { return true },
		Authenticator: authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
			return &authenticator.Response{User: &user.DefaultInfo{Name: "admin"}}, true, nil
		}),
	})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer := json.NewEncoder(w); strings.TrimPrefix(r.URL.Path, api.ActionPrefix) {
		case "/binary":
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = io.WriteString(w, "EVIL"+binary)
		case "/hosts/h1/logs/etcd":
			w.Header().Set("Warning", "299 - \"EVIL\u202egnp\"")
			_ = answer.Encode(strings.ReplaceAll(hostile, "\n", ""))
		case "/hosts/h1/checks":
			_ = answer.Encode([]api.HostCheck{{Name: hostile, Found: hostile, Fix: hostile}})
		case "/hosts/h1/logs/refused":
			w.WriteHeader(http.StatusBadRequest)
			_ = answer.Encode(metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusBadRequest, Message: hostile})
		default:
			resources.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), &auth.Caller{Role: api.RoleAdmin})))
		}
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "config")
	config := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// onTerminal returns what a pseudo-terminal receives while use writes to it.
func onTerminal(t *testing.T, use func(io.Writer)) string {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Unable(t, err.Error())
	}
	defer master.Close()
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, master.Fd(), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		t.Fatal(errno)
	}
	slave := os.NewFile(fd, "terminal")
	// Otherwise the kernel adds a carriage return to each newline.
	if _, err := term.MakeRaw(int(fd)); err != nil {
		t.Fatal(err)
	}
	received := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(master) // It ends in EIO.
		received <- all
	}()
	use(slave)
	_ = slave.Close()
	return string(<-received)
}

func inPipe(_ *testing.T, use func(io.Writer)) string {
	var out bytes.Buffer
	use(&out)
	return out.String()
}

func running(t *testing.T, config, line string) func(io.Writer) {
	t.Setenv("MUSTER_CONFIG", config)
	const manifest = "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 1}}}"
	return func(out io.Writer) {
		run(t.Context(), strings.Fields(line), genericiooptions.IOStreams{In: strings.NewReader(manifest), Out: out, ErrOut: out})
	}
}

var forgedRow = regexp.MustCompile(`(?m)^\s*FORGED`)

func wantHarmless(t *testing.T, what, shown string) {
	t.Helper()
	acts := strings.ContainsFunc(shown, func(r rune) bool { return text.IsControl(r) && r != '\n' && r != '\t' })
	if !strings.Contains(shown, "EVIL") || acts || !utf8.ValidString(shown) || forgedRow.MatchString(shown) {
		t.Errorf("%s: want the text, and neither its control characters nor its row: %q", what, shown)
	}
}

func TestHostileTextIsShownAsText(t *testing.T) {
	config := hostileSite(t)
	for _, line := range []string{
		"get secrets", "get clusters -o wide", "get hosts -o wide", "get events", "get secrets -o custom-columns=NAME:.metadata.name,TYPE:.type",
		"describe secret typed", "describe secret token", "describe cluster shop", "describe host h1", "describe events",
		"host logs h1 etcd", "host logs h1 refused", "host check h1",
		"get secrets --watch --request-timeout 1s -o custom-columns=TYPE:.type",
	} {
		wantHarmless(t, line+", on a terminal", onTerminal(t, running(t, config, line)))
		wantHarmless(t, line+", in a pipe", inPipe(t, running(t, config, line)))
	}
	for _, line := range []string{
		"get secret typed -o json", "get secret turned -o yaml", "get secret typed -o jsonpath={.type}", "get secret typed -o go-template={{.type}}",
		"get secret token --template={{.data.token|base64decode}}", "get --raw /binary", "apply -f - -o json",
	} {
		wantHarmless(t, line, onTerminal(t, running(t, config, line)))
	}
}

func TestOnlyTheProgressDisplayDraws(t *testing.T) {
	t.Setenv("TERM", "xterm")
	shown := onTerminal(t, running(t, hostileSite(t), "apply -f - --wait --timeout 3s"))
	own := regexp.MustCompile(`\r\x1b\[\?7l|\x1b\[(\?7h|2K|J|\d+A|1;31m|0m)`)
	if !own.MatchString(shown) {
		t.Errorf("nothing was drawn: %q", shown)
	}
	wantHarmless(t, "apply --wait", own.ReplaceAllString(shown, ""))
}

func TestDataForAProgramStaysExact(t *testing.T) {
	config := hostileSite(t)
	for line, want := range map[string]string{
		"get secret typed -o jsonpath={.type}":                     hostile,
		"get secret token --template={{.data.token|base64decode}}": hostile + binary,
		"get --raw /binary":                                        "EVIL" + binary,
	} {
		if got := inPipe(t, running(t, config, line)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	var secret corev1.Secret
	if err := json.Unmarshal([]byte(onTerminal(t, running(t, config, "get secret typed -o json"))), &secret); err != nil || secret.Type != hostile {
		t.Errorf("the JSON on a terminal means %q: %v", secret.Type, err)
	}
	for _, line := range []string{"backup -", "backup --cluster shop -", "export shop -o -", "support-bundle -o -", "import hosts.csv"} {
		cmd, args, err := newCommandLine(newEnvironment(genericiooptions.NewTestIOStreamsDiscard())).Find(strings.Fields(line))
		if err != nil || cmd.ParseFlags(args) != nil || !asksForData(cmd, cmd.Flags().Args()) {
			t.Errorf("the output of %q would be altered: %v", line, err)
		}
	}
}

func TestLogsAreHarmlessInBothFormats(t *testing.T) {
	for _, options := range []logOptions{{}, {json: true}} {
		wantHarmless(t, "the log", onTerminal(t, func(out io.Writer) {
			env := newEnvironment(genericiooptions.IOStreams{Out: out, ErrOut: out})
			options.logger(env.ErrOut).Info(hostile, "problem", hostile+binary, "short", "\x7f")
		}))
	}
}

func TestKubectlGetsCleanCellsAndMessages(t *testing.T) {
	kubectl, config := testenv.Tool(t, "kubectl"), hostileSite(t)
	for _, line := range []string{"get secrets", "get clusters -o wide", "get hosts -o wide", "get events", "describe events"} {
		out, err := exec.CommandContext(t.Context(), kubectl, append(strings.Fields(line), "--kubeconfig", config, "--cache-dir", t.TempDir())...).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v", line, err)
		}
		wantHarmless(t, "kubectl "+line, string(out))
	}
}
