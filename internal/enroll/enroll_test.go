package enroll

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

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

func TestSettingsKeepTheOperatorsLines(t *testing.T) {
	got := withVariable("MUSTER_NODE_CIDR=old\nHTTPS_PROXY=p", "MUSTER_NODE_CIDR", "10.0.0.0/8")
	if want := "HTTPS_PROXY=p\nMUSTER_NODE_CIDR=\"10.0.0.0/8\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
