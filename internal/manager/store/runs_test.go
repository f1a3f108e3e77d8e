package store

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRunsAreTheSpansMergedAndForksKeepTheirOwn(t *testing.T) {
	const letters = "abcdefghijklmnop"
	kind := &Kind{Name: "letters", Spans: func(object Object) []Span {
		letter := rune(object.GetName()[0])
		return []Span{{Space: "letters", First: string(letter), Last: string(letter), Before: string(letter - 1), After: string(letter + 1)}}
	}}
	runsOf := func(s *state) (words []string) {
		for run := range s.Runs(Span{Space: "letters", First: "a", Last: "z"}) {
			words = append(words, letters[run.First[0]-'a':run.Last[0]-'a'+1])
		}
		return words
	}
	random, current, held := rand.New(rand.NewPCG(1, 1)), newState(), []byte(strings.Repeat(" ", len(letters)))
	for range 2000 {
		before, earlier := current.fork(), strings.Fields(string(held))
		i := random.IntN(len(letters))
		next := &item{kind: kind, key: letters[i : i+1]}
		if held[i] = ' '; random.IntN(3) > 0 {
			held[i], next.object = letters[i], &metav1.ObjectMeta{Name: next.key}
		}
		current.set(newEdit(current.find(kind, next.key), next))
		if got := runsOf(&current); !slices.Equal(got, strings.Fields(string(held))) {
			t.Fatalf("the spans %q make the runs %q", held, got)
		}
		if got := runsOf(&before); !slices.Equal(got, earlier) {
			t.Fatalf("a fork's runs went from %q to %q", earlier, got)
		}
	}
}
