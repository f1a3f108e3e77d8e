package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestApplyKeepsTheOrderOfALargeInput(t *testing.T) {
	const count, invalid = 300, 100
	l := simulatedLab(t, 1)
	// Every third Secret has the given value, and the others stay as they are.
	manifest := func(value string) string {
		text := "apiVersion: v1\nkind: Namespace\nmetadata: {name: many}\n"
		for n := range count {
			key, content := "key", "same"
			if n == invalid {
				key = "not a key"
			} else if n%3 == 0 {
				content = value
			}
			text += fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: s%03d, namespace: many}\ndata: {%s: %s}\n", n, key, content)
		}
		return text
	}
	commits := func() int {
		_, rest, _ := strings.Cut(l.kubectl("get", "--raw", "/metrics"), "\nmuster_store_commits_total ")
		return must(strconv.Atoi(strings.Fields(rest)[0]))
	}
	apply := func(value string, written func(n int) bool, outcome func(n int) string) {
		t.Helper()
		applied := l.feed(manifest(value)).tryMuster("apply", "-f", "-")
		l.refused(applied, 1, "s100", "not a key")
		var want []string
		var revisions []int
		stored := strings.Fields(l.muster("get", "secrets", "-n", "many", "-o", "jsonpath={.items[*].metadata.resourceVersion}"))
		for n := range count {
			if n == invalid {
				continue
			}
			if written(n) {
				revisions = append(revisions, must(strconv.Atoi(stored[len(want)])))
			}
			want = append(want, fmt.Sprintf("secret/s%03d %s", n, outcome(n)))
		}
		if printed := strings.Split(strings.TrimSpace(applied.stdout), "\n")[1:]; !slices.Equal(printed, want) {
			t.Errorf("apply printed %q, want %q", printed, want)
		}
		if !slices.IsSorted(revisions) {
			t.Errorf("the writes took effect at the revisions %v", revisions)
		}
	}

	before := commits()
	apply("AAAA", func(int) bool { return true }, func(int) string { return "created" })
	if made := commits() - before; made >= count {
		t.Errorf("%d objects took %d commits", count, made)
	}
	changes := func(n int) bool { return n%3 == 0 }
	apply("BBBB", changes, func(n int) string { return map[bool]string{true: "configured", false: "unchanged"}[changes(n)] })
}
