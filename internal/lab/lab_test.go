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

func TestBareHostsFollowTheOthers(t *testing.T) {
	lab := &Lab{Options: hosts(2)}
	lab.VMs, lab.Bare = 1, 2
	for name, want := range map[string]int{"h2": 2, "v1": 3, "b1": 4, "b2": 5, "b0": 0, "b3": 0, "v2": 0, "h4": 0} {
		if number, err := lab.number(name); number != want || (err == nil) != (want > 0) || lab.isBare(name) != (want > 3) || lab.isVM(name) != (want == 3) {
			t.Errorf("%s is number %d, want %d: %v", name, number, want, err)
		}
	}
	lab.BIOS = []string{"b2", "v1"}
	if err := lab.Validate(); err == nil || !strings.Contains(err.Error(), `--bios names "v1"`) || strings.Contains(err.Error(), `"b2"`) {
		t.Errorf("got %v", err)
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
