package nft

import (
	"context"
	"slices"
)

// Removal is a transaction that has deleted tables, as `flush ruleset` does.
type Removal struct {
	// By names the process.
	By string
	// Deleted are the tables' names, and Gone those of them that it has not made again.
	Deleted, Gone []string
}

// Removed signals, until ctx ends, that a table may have been removed.
func Removed(ctx context.Context, name string) <-chan struct{} {
	signal := make(chan struct{}, 1)
	go Watch(ctx, func(removal Removal) {
		if len(removal.Deleted) == 0 || slices.Contains(removal.Gone, name) {
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	})
	return signal
}
