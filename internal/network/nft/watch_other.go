//go:build !linux

package nft

import "context"

// Watch has nothing to tell of.
func Watch(context.Context, func(Removal)) {}
