//go:build !linux

package testenv

import "os"

// Seal does nothing where there are no namespaces.
func Seal() { _ = os.Setenv(unsealedVariable, "this is not Linux") }
