package protocol

import (
	"strings"
	"testing"
)

func TestVersionSkew(t *testing.T) {
	for _, c := range []struct{ manager, agent, want string }{
		{"v1.5.0", "v1.5.9", ""},
		{"v1.5.0", "v1.3.0-4-g1a2b3c4-dirty", ""},
		{"v1.5.0", "v1.2.9", "older"},
		{"v1.5.9", "v1.6.0-rc.1", "newer"},
		{"v2.0.0", "v1.9.0", "older"},
		{"v1.9.0", "v2.0.0", "newer"},
		{"devel", "v9.0.0", ""},
		{"v1.5.0", "1a2b3c4", ""},
		{"v1.5.0", "v0.0.0-20260101000000-1a2b3c4d5e6f", ""},
	} {
		if got := VersionSkew(c.manager, c.agent); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("manager %s and agent %s: got %q, want %q", c.manager, c.agent, got, c.want)
		}
	}
}
