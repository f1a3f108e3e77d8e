package agent

import (
	"os"
	"path/filepath"
	"testing"
)

func TestErasingLeavesNoPartOfAnIdentity(t *testing.T) {
	config := newScriptedManager(t).config
	sure(0, os.WriteFile(filepath.Join(config.DataDir, ".partial-1"), []byte("a key"), 0o600))
	sure(0, Erase(t.Context(), config, false))
	if left, _ := os.ReadDir(config.DataDir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
