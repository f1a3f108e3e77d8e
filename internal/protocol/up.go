package protocol

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

// checkedQuantity refuses a quantity that would take hours to parse.
type checkedQuantity struct{ amount resource.Quantity }

func (q *checkedQuantity) UnmarshalJSON(encoded []byte) (err error) {
	if string(encoded) != "null" {
		q.amount, err = api.ParseQuantity(strings.TrimSpace(strings.Trim(string(encoded), `"`)))
	}
	return err
}

// SizedUp is an Up as a manager reads it: with its size, and with its quantities checked.
type SizedUp struct {
	Up
	Size int
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *SizedUp) UnmarshalJSON(encoded []byte) error {
	// Each outer field hides the embedded one of its name.
	var checked struct {
		Up
		Report *struct {
			Report
			Facts struct {
				api.HostFacts
				CPU    checkedQuantity `json:"cpu"`
				Memory checkedQuantity `json:"memory"`
			} `json:"facts"`
		} `json:"report"`
	}
	if err := json.Unmarshal(encoded, &checked); err != nil {
		return err
	}
	s.Up, s.Size = checked.Up, len(encoded)
	if r := checked.Report; r != nil {
		s.Report = new(r.Report)
		s.Report.Facts = r.Facts.HostFacts
		s.Report.Facts.CPU, s.Report.Facts.Memory = r.Facts.CPU.amount, r.Facts.Memory.amount
	}
	return nil
}
