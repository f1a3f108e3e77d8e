package text

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	names := []string{"h1", "h2", "shop", "shop-staging", "warehouse"}
	for typed, want := range map[string]string{
		"shpo": "shop", "Shop": "shop", "sop": "shop", "shop-stagnig": "shop-staging", "wherehouse": "warehouse", "h3": "h1 h2", "H1": "h1",
		"bank": "", "": "", strings.Repeat("shop", 1<<20): "",
	} {
		if got := strings.Join(Nearest(typed, names), " "); got != want {
			t.Errorf("%.20q: got %q, want %q", typed, got, want)
		}
	}
}
