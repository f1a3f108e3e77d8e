package api

import (
	"cmp"
	"strings"
)

// ID names a disk in a way that lasts through a reboot. It is empty if nothing does.
func (d Disk) ID() string { return cmp.Or(d.WWN, d.Serial, d.Path) }

// IsSame reports whether two reports are of one disk, though their kernels may differ in one of its names.
func (d Disk) IsSame(other Disk) bool {
	same := func(a, b string) bool { return a != "" && strings.EqualFold(a, b) }
	return d.Size.Cmp(other.Size) == 0 && (d.ID() == other.ID() || same(bareWWN(d.WWN), bareWWN(other.WWN)) || d.Path == other.Path && same(d.Serial, other.Serial))
}

// IsLocal reports whether Muster may write to the disk.
func (d Disk) IsLocal() bool { return !d.Removable && !d.Remote }

// Matches reports whether a disk fits every field that is set.
func (h DiskHint) Matches(disk Disk) bool {
	return (h.Serial == "" || strings.EqualFold(h.Serial, disk.Serial)) &&
		(h.WWN == "" || bareWWN(h.WWN) == bareWWN(disk.WWN)) &&
		strings.Contains(strings.ToLower(disk.Model), strings.ToLower(h.Model)) &&
		(h.MinSize == nil || disk.Size.Cmp(*h.MinSize) >= 0) &&
		(h.Rotational == nil || *h.Rotational == disk.Rotational)
}

func bareWWN(wwn string) string {
	wwn = strings.ToLower(wwn)
	for _, prefix := range []string{"0x", "naa.", "eui."} {
		wwn = strings.TrimPrefix(wwn, prefix)
	}
	return wwn
}
