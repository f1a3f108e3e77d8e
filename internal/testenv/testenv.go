// Package testenv says what a test needs of its machine, and keeps tests off the machine's network.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Need skips the test unless every tool, a program's name or a path, is installed. Under CI=true it fails instead.
func Need(t testing.TB, tools ...string) {
	t.Helper()
	var missing []string
	for _, tool := range tools {
		if find(tool) == "" {
			missing = append(missing, tool)
		}
	}
	if len(missing) > 0 {
		Unable(t, "this test needs "+strings.Join(missing, ", ")+"; run `make tools`")
	}
}

// Tool is Need for one program, and returns its path.
func Tool(t testing.TB, name string) string {
	t.Helper()
	Need(t, name)
	return find(name)
}

// NeedRoot skips the test unless it runs as root, and fails it if the package's TestMain has not sealed the
// process: root's changes to links, routes and rules must never reach the machine's own network.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unable(t, "this test needs root; run `make test`")
	}
	if !Sealed() {
		if reason := os.Getenv(unsealedVariable); reason != "" {
			Unable(t, "this test needs a network namespace of its own: "+reason)
		}
		t.Fatal("this test needs root, so its package's TestMain must call testenv.Main")
	}
}

// Unable skips the test for a lack of the machine's, or fails it under CI=true.
func Unable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func find(tool string) string {
	for _, candidate := range []string{tool, filepath.Join("/usr/sbin", tool)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}
