package agent

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/pki"
)

func TestAHostWhoseClockIsYearsOffSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newScriptedManager(t)
		link := sure(newManagerLink(m.config, sure(loadIdentity(m.config))))
		time.Sleep(3 * pki.Year)
		_, _, first := link.openStream(t.Context())
		if first == nil || !strings.Contains(first.Error(), "check this host's clock") {
			t.Fatalf("the error is %v", first)
		}
		time.Sleep(time.Minute)
		if _, _, second := link.openStream(t.Context()); second == nil || second.Error() != first.Error() {
			t.Errorf("each attempt would be logged:\n%v\n%v", first, second)
		}
	})
}
