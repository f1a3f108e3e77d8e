package architecture

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

var (
	// retired matches a word, and a part of an identifier.
	retired = regexp.MustCompile(`(\b|_)(seat|doubt|depot|relieve)|Seat|Doubt|Depot|Relieve`)
	// storedName matches the names that records have in the store, in quotes or in backticks.
	storedName = regexp.MustCompile("[\"`](seat|seated|seatSince|doubts|relieved)[\"`,]")
)

func TestRetiredWordsStayRetired(t *testing.T) {
	for name, content := range files(t, `.*\.(go|md|js)`) {
		for i, line := range strings.Split(storedName.ReplaceAllString(content, ""), "\n") {
			if word := retired.FindString(line); word != "" && name != "internal/architecture/words_test.go" {
				t.Errorf("%s:%d has the retired word %q; use that of the glossary in docs/architecture.md", name, i+1, word)
			}
		}
	}
}

func TestThePathsInDocsAndScriptsExist(t *testing.T) {
	path := regexp.MustCompile(`\binternal(/\w+)+(\.(go|json|js)\b)?`)
	for name, content := range files(t, `.*\.md|Makefile|\.ci/.*|scripts/[^/]*`) {
		for _, found := range path.FindAllString(content, -1) {
			if _, err := fs.Stat(os.DirFS("../.."), found); err != nil {
				t.Errorf("%s names %s, which does not exist", name, found)
			}
		}
	}
}

func TestThePagesThatCodeNamesExist(t *testing.T) {
	page := regexp.MustCompile(`\bdocs(/[\w-]+)+\.md\b`)
	for name, content := range files(t, `.*\.(go|js|md|yaml|service)|Makefile|\.ci/.*|scripts/.*`) {
		for _, found := range page.FindAllString(content, -1) {
			if _, err := fs.Stat(os.DirFS("../.."), found); err != nil {
				t.Errorf("%s names %s, which does not exist", name, found)
			}
		}
	}
}
