package checker

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"
)

type entryID [16]byte

type entry struct {
	commit uint64
	id     entryID
	writes []write
}

// write has no revision if it deletes, and no body if it deletes or is sealed.
type write struct {
	path     string
	revision uint64
	body     []byte
}

var errCutShort = errors.New("it is cut short")

func (c *Checker) parse(raw []byte) entry {
	e, err := parseEntry(raw)
	if err != nil {
		c.breach(5, "log entry %d cannot be read: %v", e.commit, err)
	}
	return e
}

func parseEntry(raw []byte) (e entry, err error) {
	if len(raw) < 24 {
		return e, errCutShort
	}
	e.commit, e.id = binary.BigEndian.Uint64(raw), entryID(raw[8:24])
	rest := bytes.NewBuffer(raw[24:])
	field := func() []byte {
		length, cut := binary.ReadUvarint(rest)
		if cut != nil || length > uint64(rest.Len()) {
			err = errCutShort
			return nil
		}
		return rest.Next(int(length))
	}
	for rest.Len() > 0 && err == nil {
		w := write{path: string(field())}
		if value := field(); len(value) > 0 {
			w.revision, w.body, err = unpack(value)
		}
		e.writes = append(e.writes, w)
	}
	return e, err
}

func unpack(value []byte) (revision uint64, body []byte, err error) {
	const deflated, sealed, checksummed = 1, 2, 4
	start := 9
	if len(value) >= start && value[8]&checksummed != 0 {
		start += 4
	}
	if len(value) < start {
		return 0, nil, errCutShort
	}
	switch flags := value[8]; {
	case flags&sealed != 0:
	case flags&deflated != 0:
		body, err = io.ReadAll(flate.NewReader(bytes.NewReader(value[start:])))
	default:
		body = value[start:]
	}
	return binary.BigEndian.Uint64(value), body, err
}
