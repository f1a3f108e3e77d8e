package enroll

import (
	"crypto/ed25519"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	analyze := testenv.Tool(t, "systemd-analyze")
	path := filepath.Join(t.TempDir(), UnitName)
	// It insists on a program that exists.
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(Unit, BinaryPath, "/bin/true")), 0o644); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(analyze, "verify", path).CombinedOutput(); err != nil || strings.Contains(string(output), UnitName) {
		t.Errorf("%v: %s", err, output)
	}
}

func TestTargetsMeetTheirHosts(t *testing.T) {
	hosts := []api.Host{{ObjectMeta: metav1.ObjectMeta{Name: "node-2"}, Spec: api.HostSpec{Address: "fd00::2"}}}
	for text, want := range map[string]string{
		"box.example":           "me box.example:22 ",
		"a@corp@box:2222":       "a@corp box:2222 ",
		"Node-2":                "me [fd00::2]:22 node-2",
		"fd00:0::2":             "me [fd00::2]:22 node-2",
		"root@[fd00::2]:2222":   "root [fd00::2]:2222 node-2",
		"@box":                  "",
		"box:0":                 "",
		"box:ssh":               "",
		"-oProxyCommand=reboot": "",
	} {
		got := ""
		if target, err := ParseTarget(text, "me"); err == nil {
			target = target.meet(hosts)
			got = target.User + " " + target.address() + " " + target.Name
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	for _, text := range []string{"", "plain", `it's "$(echo x)" \ ; *`, "~", "a\nb"} {
		if got, err := exec.Command("sh", "-c", "sh -c "+Quote("printf %s "+Quote(text))).Output(); err != nil || string(got) != text {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
}

func TestAnotherArchitectureNeedsItsOwnBinary(t *testing.T) {
	_, err := Binaries{"x86_64": {}}.pick("Linux", "aarch64")
	if err == nil || !strings.Contains(err.Error(), "linux/arm64") || !strings.Contains(err.Error(), "--binary") {
		t.Errorf("got %v", err)
	}
}

func TestANewHostKeyCanBeAcceptedButNotAChangedOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ssh", "known_hosts")
	for i, step := range []struct {
		key       byte
		acceptNew bool
		complaint string
	}{{1, false, "is not in"}, {1, true, ""}, {1, false, ""}, {2, true, "is not the one in"}} {
		known, err := LoadKnownHosts(path, step.acceptNew)
		if err != nil {
			t.Fatal(err)
		}
		key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(append(make([]byte, 31), step.key)).Public())
		err = known.verify("box:22", &net.TCPAddr{IP: net.IPv6loopback, Port: 22}, key)
		if (err == nil) != (step.complaint == "") || err != nil && !strings.Contains(err.Error(), step.complaint) {
			t.Errorf("step %d: got %v, want %q", i, err, step.complaint)
		}
	}
}

func TestSettingsKeepTheOperatorsLines(t *testing.T) {
	got := withVariable("MUSTER_NODE_CIDR=old\nHTTPS_PROXY=p", "MUSTER_NODE_CIDR", "10.0.0.0/8")
	if want := "HTTPS_PROXY=p\nMUSTER_NODE_CIDR=\"10.0.0.0/8\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
