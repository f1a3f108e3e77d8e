package kv

import (
	"errors"
	"fmt"
)

// ErrDamaged is the kind of error for a store that does not hold what was written to it.
var ErrDamaged = errors.New("the store is damaged")

// Damagef returns an ErrDamaged that says what was found.
func Damagef(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}
