//go:build linux

package disks

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// fstabEntry is a file system that an image mounts below its root.
type fstabEntry struct{ source, target, subvolume string }

// readFstab returns each entry after those that it lies in.
func readFstab(tree *Tree) (entries []fstabEntry, err error) {
	content, err := tree.Read("/etc/fstab")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(content)) {
		fields := append(strings.Fields(line), "", "", "", "")
		entry, options := fstabEntry{source: fields[0], target: path.Clean(fields[1])}, strings.Split(fields[3], ",")
		if strings.HasPrefix(entry.source, "#") || !path.IsAbs(entry.target) || entry.target == "/" || slices.Contains(options, "noauto") {
			continue
		}
		if i := slices.IndexFunc(options, func(option string) bool { return strings.HasPrefix(option, "subvol") }); i >= 0 {
			entry.subvolume = options[i]
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b fstabEntry) int { return strings.Compare(a.target, b.target) })
	return entries, nil
}

func (e fstabEntry) names(v volume) bool {
	source := strings.ReplaceAll(e.source, `"`, "")
	for tag, value := range map[string]string{"uuid": v.tags["UUID"], "label": v.tags["LABEL"], "partuuid": v.UUID, "partlabel": v.Name} {
		if value != "" && (strings.EqualFold(source, tag+"="+value) || strings.EqualFold(source, "/dev/disk/by-"+tag+"/"+value)) {
			return true
		}
	}
	return false
}
