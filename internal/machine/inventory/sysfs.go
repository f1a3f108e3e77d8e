// Package inventory reads what a machine is made of from sysfs, and hears its switches by LLDP. It needs no udev and no database of names,
// so an installer and the system that it installs find the same.
package inventory

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// node is a directory of sysfs. An attribute that cannot be read is empty.
type node string

func (n node) at(path ...string) node {
	return node(filepath.Join(string(n), filepath.Join(path...)))
}

func (n node) name() string { return filepath.Base(string(n)) }

func (n node) has(name string) bool {
	_, err := os.Lstat(string(n.at(name)))
	return err == nil
}

func (n node) bytes(name string) []byte {
	content, _ := os.ReadFile(string(n.at(name)))
	return content
}

func (n node) text(name string) string { return clean(string(n.bytes(name))) }

func (n node) number(name string) int64 {
	number, _ := strconv.ParseInt(n.text(name), 0, 64)
	return number
}

// children are in the order of their names.
func (n node) children() (children []node, err error) {
	entries, err := os.ReadDir(string(n))
	for _, entry := range entries {
		children = append(children, n.at(entry.Name()))
	}
	return children, err
}

// lineage follows the node's links, and returns the directories from below sys/devices down to it.
func (n node) lineage() (lineage []node) {
	path, err := filepath.EvalSymlinks(string(n))
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if strings.HasSuffix(filepath.ToSlash(path), "/sys/devices") {
			return lineage
		}
		lineage = append([]node{node(path)}, lineage...)
	}
	return nil
}

const longestText = 128

// clean makes one short line of what firmware or a switch says. Runs of padding become one space.
func clean(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	text = strings.Join(words, " ")
	return strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), longestText)], ""))
}
