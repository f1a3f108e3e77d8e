package protocol

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/muster/muster/api"
)

func TestAReportsQuantitiesAreCheckedBeforeTheyAreParsed(t *testing.T) {
	for facts, want := range map[string]error{
		`"cpu":"16","memory":"64Gi"`:          nil,
		`"MEMORY":"1e-99999999","memory":"1"`: api.ErrQuantityRange,
		`"disks":[{"size":"1e99999999"}]`:     api.ErrQuantityRange,
		`"cpu":1e19`:                          api.ErrQuantityRange,
	} {
		var up SizedUp
		encoded := `{"report":{"facts":{` + facts + `}}}`
		if err := json.Unmarshal([]byte(encoded), &up); !errors.Is(err, want) || err == nil && (up.Size != len(encoded) || up.Report.Facts.CPU.Value() != 16) {
			t.Errorf("%s: got %+v, %v", facts, up, err)
		}
		var report InstallerReport
		if err := json.Unmarshal([]byte(`{"mac":"m","facts":{`+facts+`}}`), &report); !errors.Is(err, want) || err == nil && (report.MAC != "m" || report.Facts.CPU.Value() != 16) {
			t.Errorf("%s, from an installer: got %+v, %v", facts, report, err)
		}
	}
}
