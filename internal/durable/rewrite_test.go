package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRewriteReplacesAFileWholeAndKeepsWhatItsUserSet(t *testing.T) {
	dir := t.TempDir()
	path, link, owner := filepath.Join(dir, "a", "b", "config"), filepath.Join(dir, "link"), os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	if err := errors.Join(Rewrite(path, []byte("the old one"), 0o640), os.Chown(path, owner, -1), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	old, err := os.Open(path)
	if err = errors.Join(err, Rewrite(link, []byte("new"), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	if content, _ := io.ReadAll(old); string(content) != "the old one" {
		t.Errorf("it was changed in place, to %q", content)
	}
	content, _ := os.ReadFile(path)
	if info, _ := os.Stat(path); string(content) != "new" || info.Mode() != 0o640 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("the link's target has %q, and is %+v", content, info)
	}

	second := filepath.Join(dir, "second")
	if err := errors.Join(os.Link(path, second), Rewrite(path, []byte("3"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if content, _ := os.ReadFile(second); string(content) != "3" {
		t.Errorf("its second name has %q", content)
	}
}
