package auditlog_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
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
		log.Write(auditlog.Entry{Path: protocol.InstallerPath, Verb: "post", Code: 200})
	}
	// Old files are removed in the background.
	testenv.Until(t, "only the file and one rotated file are left", func() bool {
		files, _ := filepath.Glob(filepath.Join(dir, "strangers*"))
		return len(files) == 2
	})
	if kept, _ := os.ReadFile(filepath.Join(dir, "audit.log")); !strings.Contains(string(kept), `"ada"`) || strings.Count(string(kept), "\n") != 1 || log.Lost() > 0 {
		t.Errorf("lost %d, and audit.log has %.300q", log.Lost(), kept)
	}
}

func TestALogThatCannotBeWrittenIsRefused(t *testing.T) {
	if _, err := auditlog.Open(auditlog.Options{Dir: os.DevNull}, slog.Default()); err == nil || !strings.Contains(err.Error(), "--audit-dir") {
		t.Errorf("got %v", err)
	}
}
