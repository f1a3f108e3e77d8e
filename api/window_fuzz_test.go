package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/waves"
)

func FuzzAValidWindowOpens(f *testing.F) {
	f.Add("02:00", "02:30", "Europe/Zurich", "Sun", uint32(1774742400))
	f.Add("23:00", "1:00", "Pacific/Apia", "Fri", uint32(1325000000))
	f.Add("00:00", "24:00", "", "Mon", uint32(0))
	f.Fuzz(func(t *testing.T, from, to, zone, day string, second uint32) {
		m := api.Maintenance{Window: &api.Window{From: from, To: to, TimeZone: zone, Days: []string{day}}}
		for _, problem := range (&api.Cluster{Spec: api.ClusterSpec{Maintenance: m}}).Validate() {
			if strings.HasPrefix(problem.Field, "spec.maintenance") {
				return
			}
		}
		now := time.Unix(int64(second), 0)
		opening := waves.Opening(m, now)
		if opening.Before(now) || !waves.IsOpen(m, opening) || opening.After(now) && waves.IsOpen(m, opening.Add(-time.Second)) {
			t.Errorf("after %s, %+v does not open at %s", now.UTC(), m.Window, opening)
		}
	})
}
