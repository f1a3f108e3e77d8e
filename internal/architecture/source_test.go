// Package architecture holds the tests that keep the tree in shape.
package architecture

import (
	"io/fs"
	"os"
	"regexp"
	"testing"
)

// files returns the content of the repository's files whose paths match. It reads them itself, because `go list` may
// want the network, sees one platform's files only, and hides from the test cache what the test depends on.
func files(t *testing.T, pattern string) map[string]string {
	t.Helper()
	root, found := os.DirFS("../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && matches(`\.git|bin|dist`, path):
			return fs.SkipDir
		case entry.Type().IsRegular() && matches(pattern, path):
			content, err := fs.ReadFile(root, path)
			found[path] = string(content)
			return err
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files that match %s: %v", len(found), pattern, err)
	}
	return found
}

var compiled = map[string]*regexp.Regexp{}

// matches reports whether a pattern matches all of a name.
func matches(pattern, name string) bool {
	if compiled[pattern] == nil {
		compiled[pattern] = regexp.MustCompile("^(" + pattern + ")$")
	}
	return compiled[pattern].MatchString(name)
}
