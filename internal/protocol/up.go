package protocol

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/muster/muster/api"
)

// checkedQuantity keeps nothing. It only refuses a quantity that would take hours to parse.
type checkedQuantity struct{}

func (*checkedQuantity) UnmarshalJSON(encoded []byte) error {
	if _, err := api.ParseQuantity(strings.TrimSpace(strings.Trim(string(encoded), `"`))); errors.Is(err, api.ErrQuantityRange) {
		return err
	}
	return nil
}

// SizedUp is an Up as a manager reads it: with its size, and only once its quantities are known to be safe.
type SizedUp struct {
	Up
	Size int
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *SizedUp) UnmarshalJSON(encoded []byte) error {
	var quantities struct {
		Report struct {
			Facts struct{ CPU, Memory checkedQuantity }
		}
	}
	if err := json.Unmarshal(encoded, &quantities); err != nil {
		return err
	}
	s.Size = len(encoded)
	return json.Unmarshal(encoded, &s.Up)
}
