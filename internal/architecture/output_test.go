package architecture

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Only the streams of a command's environment keep control characters from a terminal.
func TestNothingPrintsPastTheCommandsStreams(t *testing.T) {
	allowed := []string{
		"internal/cli/root.go",                // makes the streams
		"internal/cli/progress/display.go",    // draws, and cleans each line itself
		"internal/cli/env_output.go",          // only asks whether there is a terminal
		"internal/agent/selfupgrade/trial.go", // hands them to another muster
		"internal/testenv/seal_linux.go",
	}
	direct := regexp.MustCompile(`\bos\.Std(out|err)\b|\bfmt\.Print|\bscreen\.Terminal\(|"/dev/(tty|stdout|stderr)"`)
	source, read := os.DirFS("../.."), 0
	err := fs.WalkDir(source, "internal", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || slices.Contains(allowed, path) {
			return err
		}
		content, err := fs.ReadFile(source, path)
		if read++; direct.Match(content) {
			t.Errorf("%s uses %s; write to the environment's Out or ErrOut, or to a logger", path, direct.Find(content))
		}
		return err
	})
	if err != nil || read == 0 {
		t.Fatalf("read %d files: %v", read, err)
	}
}
