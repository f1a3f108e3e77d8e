package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyALabsOwnRecordIsTrusted(t *testing.T) {
	for record, complaint := range map[string]string{`{"course": "chemistry"}`: "not the record of a lab", `{"format": 2}`: "format 2"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, recordName), []byte(record), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v, want %q", record, err, complaint)
		}
	}
}

func TestALabTakesOverNoFileOfTheUsers(t *testing.T) {
	lab := &Lab{Format: format, Options: hosts(1), Dir: t.TempDir()}
	lab.Simulate = true
	if err := os.Mkdir(lab.data(), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := lab.claim(); err == nil || !strings.Contains(err.Error(), "would overwrite") {
		t.Errorf("got %v", err)
	}
	if _, err := Open(lab.Dir); !errors.Is(err, ErrNoLab) {
		t.Errorf("a record was left, so `lab down` would remove the user's files: %v", err)
	}
}
