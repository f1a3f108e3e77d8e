package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
)

// writeJSON writes what a json.Encoder would, a record at a time. That would hold the whole site in memory three times more.
func (b *Backup) writeJSON(to io.Writer) error {
	const opening = `"records":{`
	hollow := *b
	hollow.Image.Records = map[string][]byte{}
	frame, err := json.Marshal(hollow)
	if err != nil {
		return err
	}
	inside := bytes.Index(frame, []byte(opening)) + len(opening)
	// Strings and bytes always encode, and a bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(to)
	_, _ = out.Write(frame[:inside])
	for i, path := range slices.Sorted(maps.Keys(b.Image.Records)) {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		name, _ := json.Marshal(path)
		value, _ := json.Marshal(b.Image.Records[path])
		_, _ = out.Write(append(name, ':'))
		_, _ = out.Write(value)
	}
	_, _ = out.Write(append(frame[inside:], '\n'))
	return out.Flush()
}
