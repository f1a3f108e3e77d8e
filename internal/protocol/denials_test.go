package protocol

import (
	"fmt"
	"testing"
)

func TestOnlyAStoreThatHadARevocationEndsIt(t *testing.T) {
	var held Trust
	for _, step := range []struct {
		what string
		plan Trust
		want string
	}{
		{"two revocations", Trust{Revoked: []string{"a", "b"}, Revocations: 2}, "[a b] map[]"},
		{"one expires", Trust{Revoked: []string{"b"}, Revocations: 2}, "[b] map[]"},
		{"a restore", Trust{Epoch: "1", Revoked: []string{"c"}, Revocations: 9}, "[b c] map[]"},
		{"a plan that still lacks it", Trust{Epoch: "1", Cutoffs: Cutoffs{"ann": 5}, Revocations: 10}, "[b] map[ann:5]"},
		{"it is taken back", Trust{Epoch: "1", Revoked: []string{"b"}, Cutoffs: Cutoffs{"ann": 5}, Revocations: 11}, "[b] map[ann:5]"},
		{"it expires", Trust{Epoch: "1", Cutoffs: Cutoffs{"ann": 5}, Revocations: 11}, "[] map[ann:5]"},
		{"a store that went back unannounced", Trust{Epoch: "1", Cutoffs: Cutoffs{"ann": 3}, Revocations: 4}, "[] map[ann:5]"},
		{"a later cutoff for all", Trust{Epoch: "1", Cutoffs: Cutoffs{EveryUser: 6}, Revocations: 12}, "[] map[:6]"},
	} {
		if held = step.plan.Inherit(held); fmt.Sprint(held.Revoked, held.Cutoffs) != step.want {
			t.Errorf("after %s the host denies %v, want %s", step.what, held.Denials(), step.want)
		}
	}
}
