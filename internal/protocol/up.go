package protocol

import "encoding/json"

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
			Facts checkedFacts `json:"facts"`
		} `json:"report"`
	}
	if err := json.Unmarshal(encoded, &checked); err != nil {
		return err
	}
	s.Up, s.Size = checked.Up, len(encoded)
	if r := checked.Report; r != nil {
		s.Report = new(r.Report)
		s.Report.Facts = r.Facts.facts()
	}
	return nil
}
