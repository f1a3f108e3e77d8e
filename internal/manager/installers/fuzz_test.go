package installers

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

// Each @ of the input stands for a long text.
func FuzzAReportIsBoundedAtOnce(f *testing.F) {
	f.Add(`{"mac":"02-00-00-00-00-0A","detail":"é@","percent":101,"failure":"@","log":"@é","target":{"disk":"@"},"erased":[{"serial":"@","method":"@"}]}`)
	f.Add(`{"facts":{"cpu":"4","memory":"1e3","vendor":"@","lacks":["@"],"disks":[{"name":"@","serial":"@","size":"1Ti"}],"nics":[{"name":"@","mac":"02:00:00:00:00:01"}]}}`)
	long := strings.Repeat("x", 2000)
	f.Fuzz(func(t *testing.T, input string) {
		var report protocol.InstallerReport
		if json.Unmarshal([]byte(strings.Replace(input, "@", long, 100)), &report) != nil {
			return
		}
		// These are only compared, or Report refuses them.
		report.Secret, report.Token, report.Order, report.Step, report.Uplink = "", "", "", "", protocol.Uplink{}
		bound(&report)
		once, err := json.Marshal(report)
		if err != nil || bytes.Contains(once, []byte(long)) || report.Percent < 0 || report.Percent > 100 {
			t.Fatalf("it is not bounded: %s, %v", once, err)
		}
		bound(&report)
		if twice, _ := json.Marshal(report); !bytes.Equal(once, twice) {
			t.Errorf("%s\nis then bounded to\n%s", once, twice)
		}
	})
}
