//go:build !linux

package nft

func (Table) intact() bool { return false }
