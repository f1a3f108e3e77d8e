// Package manual writes the reference pages from the code, and reads the other pages, so that tests can hold them to it.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const generated = "<!-- Written by `make reference`. Do not edit. -->\n\n"

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// Pages returns the text of the hand-written pages of the checkout at root, by path.
func Pages(root string) (map[string]string, error) {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "deploy/*.md", "examples/*.md"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			content, err := os.ReadFile(filepath.Join(root, path))
			if err != nil {
				return nil, err
			}
			if !strings.HasPrefix(string(content), generated) {
				pages[path] = string(content)
			}
		}
	}
	return pages, nil
}

// Blocks returns the content of a page's fenced blocks in one language.
func Blocks(page, language string) (blocks []string) {
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// Prose returns a page without its fenced blocks.
func Prose(page string) string { return fence.ReplaceAllString(page, "") }

// Anchor returns the fragment that links to a heading.
func Anchor(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

// cell keeps text inside one cell of a table, and from being taken for markup.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "\n", " ").Replace(escaped(text))
}

// escaped leaves only what is between backticks to Markdown.
func escaped(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("<", `\<`, "*", `\*`, "[", `\[`, "$", `\$`, "~", `\~`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
