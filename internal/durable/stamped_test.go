package durable

import (
	"errors"
	"strings"
	"testing"
)

type file struct {
	Name string `json:"name,omitempty"`
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	for want, value := range map[string]file{`{"format":3}`: {}, `{"format":3,"name":"a"}`: {"a"}} {
		var read file
		encoded := Encode(3, value)
		if err := Decode("f", encoded, 3, &read); err != nil || read != value || string(encoded) != want+"\n" {
			t.Errorf("%s reads as %+v: %v", encoded, read, err)
		}
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	if err := Decode("f", []byte(`{"format": 2, "name": []}`), 1, &file{}); err == nil || !strings.HasPrefix(err.Error(), "f has format 2") {
		t.Errorf("a newer file: %v", err)
	}
	if err := Decode("f", []byte(`{"format": 1, "name": []}`), 1, &file{}); !errors.Is(err, ErrDamaged) {
		t.Errorf("a damaged file: %v", err)
	}
}
