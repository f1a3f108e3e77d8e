package api

import (
	"fmt"
	"strings"
)

// EraseVolumesParameter is the query parameter with which one request gives up data: the deletion of a Cluster, a change to one,
// or the replacement of a Host. Its value is EraseAllGroups, the one group whose hosts it is about, or that of EraseOnly.
const EraseVolumesParameter = "eraseVolumes"

// EraseAllGroups stands for every host that a request sends away. No group can have this name.
const EraseAllGroups = "*"

// EraseOnly returns the value for an order that is about these hosts and no other.
func EraseOnly(hosts ...string) string { return "host/" + strings.Join(hosts, ",host/") }

// Any reports whether the host holds data.
func (v HostVolumes) Any() bool { return v.Count > 0 || v.Directories > v.Discarded || v.Unknown }

// Describe completes a sentence that begins with the host's name.
func (v HostVolumes) Describe() string {
	switch more := int(v.Count) - len(v.Names); {
	case v.Count > 0 && more > 0:
		return fmt.Sprintf("holds the data of %s and %d more", strings.Join(v.Names, ", "), more)
	case v.Count > 0:
		return "holds the data of " + strings.Join(v.Names, ", ")
	case v.Directories > v.Discarded:
		return fmt.Sprintf("holds data in /var/lib/muster/volumes that no PersistentVolume is known to name (directories: %d)", v.Directories-v.Discarded)
	case v.Unknown:
		return "may hold data: its cluster has not said since the site was restored, or cannot say before an administrator runs `muster upgrade agents`"
	}
	return "holds no data"
}
