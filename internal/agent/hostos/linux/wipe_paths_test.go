//go:build linux

package linux

import (
	"fmt"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/muster/muster/api"
)

func TestAListedPathIsNoWayIntoTheSystem(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 /@ / rw - btrfs sda1 rw
2 1 8:1 / /mnt/top rw - btrfs sda1 rw
3 1 8:1 /@ /mnt/root rw - btrfs sda1 rw
4 1 8:1 /@/etc/ssh /srv/keys rw - btrfs sda1 rw
5 1 8:1 /@scratch /scratch rw - btrfs sda1 rw
6 1 8:16 / /disks/b rw - ext4 sdb rw
7 1 8:16 /agent /data/agent rw - ext4 sdb rw
8 1 0:50 / /shared rw - nfs4 filer:/ rw
9 1 0:51 / /bucket rw - fuse.s3fs bucket rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	kept := append(api.SystemDirs(), api.SystemDir{Path: "/data/agent"})
	for path, want := range map[string]string{
		"/var/lib/rook": "<nil>", "/scratch": "<nil>", "/disks/b/rook": "<nil>", "/mnt/root/var/lib/rook": "<nil>",
		"/":                 "/ is the system's",
		"/data":             "/data/agent is the system's",
		"/mnt/top":          "another way into /,",
		"/mnt/root":         "another way into /,",
		"/mnt/root/usr/bin": "another way into /usr",
		"/srv/keys":         "another way into /etc",
		"/disks/b":          "another way into /data/agent",
		"/disks":            "/disks/b is mounted below it",
		"/shared/shop":      "other machines may share",
		"/bucket":           "other machines may share",
	} {
		if got := fmt.Sprint(objectTo(path, kept, mounts)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
