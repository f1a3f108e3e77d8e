package auditlog_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager/auth/auditlog"
)

func TestAFloodOfStrangersRotatesOnlyTheirOwnFile(t *testing.T) {
	dir := t.TempDir()
	log, err := auditlog.Open(auditlog.Options{Dir: dir, Megabytes: 1}, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	log.Write(auditlog.Entry{User: "ada", Verb: "delete", Code: 200})
	for range 8000 {
		log.Write(auditlog.Entry{Path: strings.Repeat("x", 5000), Code: 401})
	}
	// Old files are removed in the background.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		files, _ := filepath.Glob(filepath.Join(dir, "strangers*"))
		if len(files) == 2 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("want the file and one rotated file, got %q", files)
		}
	}
	if kept, _ := os.ReadFile(filepath.Join(dir, "audit.log")); !strings.Contains(string(kept), `"ada"`) || log.Lost() > 0 {
		t.Errorf("lost %d, and audit.log has %q", log.Lost(), kept)
	}
}

func TestALogThatCannotBeWrittenIsRefused(t *testing.T) {
	if _, err := auditlog.Open(auditlog.Options{Dir: os.DevNull}, slog.Default()); err == nil || !strings.Contains(err.Error(), "--audit-dir") {
		t.Errorf("got %v", err)
	}
}
