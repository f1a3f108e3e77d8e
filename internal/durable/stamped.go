package durable

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrDamaged means that content is not the JSON that it should be.
var ErrDamaged = errors.New("damaged")

// Encode returns a struct as one line of JSON, with the key "format" first. The struct must have only fields that JSON can hold.
func Encode[T any](format int, value T) []byte {
	fields, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	stamp := fmt.Appendf(nil, `{"format":%d`, format)
	if len(fields) > len("{}") {
		stamp = append(stamp, ',')
	}
	return append(append(stamp, fields[1:]...), '\n')
}

// Decode refuses a format after newest before it looks at anything else. Its errors begin with name.
func Decode[T any](name string, content []byte, newest int, into *T) error {
	var stamp struct{ Format int }
	err := json.Unmarshal(content, &stamp)
	if err == nil && stamp.Format > newest {
		return fmt.Errorf("%s has format %d and this Muster reads up to %d; run the newer Muster that wrote it", name, stamp.Format, newest)
	}
	if err == nil {
		err = json.Unmarshal(content, into)
	}
	if err != nil {
		return fmt.Errorf("%s is %w: %w", name, ErrDamaged, err)
	}
	return nil
}
