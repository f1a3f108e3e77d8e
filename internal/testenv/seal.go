package testenv

import (
	"os"
	"testing"
)

const (
	sealedVariable   = "MUSTER_TEST_SEALED"
	unsealedVariable = "MUSTER_TEST_UNSEALED"
)

// Main is a whole TestMain: it seals the process, runs the tests and exits.
func Main(m *testing.M) {
	Seal()
	os.Exit(m.Run())
}

// Sealed reports whether the process has a network namespace of its own.
func Sealed() bool { return os.Getenv(sealedVariable) != "" }
