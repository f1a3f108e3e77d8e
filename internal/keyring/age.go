package keyring

import (
	"errors"
	"fmt"

	"filippo.io/age"
)

// Age is the recipient and the identity of age files (age-encryption.org/v1) under a Ring. A file has a stanza for each key.
// The keys are symmetric, so nobody can forge a file who can only write where it is kept.
type Age struct {
	Ring Ring
	// Type is that of the stanzas, and what their keys are derived for.
	Type string
	// Name is bound to the file, so that it cannot pass for one of another name.
	Name string
}

// MissingError is the error for a file under a key that the Ring lacks.
type MissingError struct{ ID string }

func (e MissingError) Error() string { return fmt.Sprintf("it is encrypted under the key %.20q", e.ID) }

// Wrap implements age.Recipient.
func (a Age) Wrap(fileKey []byte) (stanzas []*age.Stanza, err error) {
	if !a.Ring.IsValid() {
		return nil, errors.New("there is no key to encrypt with")
	}
	for _, key := range a.Ring.Keys() {
		wrapper, err := key.Derive(a.Type).AEAD()
		if err != nil {
			return nil, err
		}
		stanzas = append(stanzas, &age.Stanza{Type: a.Type, Args: []string{key.ID()}, Body: wrapper.Seal(nil, nil, fileKey, []byte(a.Name))})
	}
	return stanzas, nil
}

// Unwrap implements age.Identity.
func (a Age) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	failure := errors.New("its header is damaged")
	for _, stanza := range stanzas {
		if stanza.Type != a.Type || len(stanza.Args) != 1 {
			continue
		}
		// Every key is tried, so that a damaged ID is not taken for another key's. The header's own MAC then refuses it.
		for _, key := range a.Ring.Keys() {
			wrapper, err := key.Derive(a.Type).AEAD()
			if err != nil {
				return nil, err
			}
			if fileKey, err := wrapper.Open(nil, nil, stanza.Body, []byte(a.Name)); err == nil {
				return fileKey, nil
			}
		}
		if a.Ring.Find(stanza.Args[0]) == nil {
			failure = MissingError{ID: stanza.Args[0]}
		}
	}
	return nil, failure
}
