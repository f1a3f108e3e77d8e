package protocol

import (
	"errors"
	"regexp"
	"strings"
)

// Token is a join token: it proves the host to the manager, and pins the manager's CA for the host.
type Token struct {
	ID, Secret string
	// Authority is the SHA-256 of the site CA's public key.
	Authority string
}

var tokenForm = regexp.MustCompile(`^muster1\.([a-z0-9]{8})\.([a-z0-9]{26})\.([0-9a-f]{64})$`)

// ParseToken reads what Token.Text wrote. Its error never repeats the input.
func ParseToken(text string) (Token, error) {
	parts := tokenForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Token{}, errors.New("the join token is malformed or cut short; copy the whole line that `muster token create` prints")
	}
	return Token{ID: parts[1], Secret: parts[2], Authority: parts[3]}, nil
}

// Text returns the token with its secret. It is not called String, so that it is never logged by accident.
func (t Token) Text() string { return "muster1." + t.ID + "." + t.Secret + "." + t.Authority }
