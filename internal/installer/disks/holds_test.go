//go:build linux

package disks

import (
	"bytes"
	"testing"

	"github.com/muster/muster/internal/installer/disks/diskstest"
	"github.com/muster/muster/internal/testenv"
)

func TestHoldsNamesWhatIsOnADisk(t *testing.T) {
	testenv.Need(t, "wipefs", "sfdisk", "mke2fs")
	const size = 12 * mebibyte
	for _, c := range []struct {
		name, script string
		offset       int64
		content      string
		want         string
	}{
		{name: "zeroes"},
		{name: "new flash", content: string(bytes.Repeat([]byte{0xff}, size))},
		{name: "GPT", script: "echo label:gpt | sfdisk -q --no-tell-kernel $disk", want: "a partition table"},
		{name: "only the backup GPT", script: "echo label:gpt | sfdisk -q --no-tell-kernel $disk", content: string(make([]byte, mebibyte)), want: "a partition table"},
		{name: "ext4", script: "mke2fs -q -t ext4 $disk", want: "a file system (ext4)"},
		{name: "Ceph", content: "bluestore block device\n", want: "a Ceph OSD"},
		{name: "LUKS", content: "LUKS\xba\xbe\x00\x01", want: "a LUKS volume"},
		{name: "RAID at the end", offset: size - 64<<10, content: "\xfc\x4e\x2b\xa9\x00\x00\x00\x00\x5a\x00\x00\x00" + string(make([]byte, 20)) + "\x01", want: "a RAID member"},
		{name: "a write that was cut off", offset: mebibyte, content: "x", want: "unknown data"},
		{name: "the last byte", offset: size - 1, content: "x", want: "unknown data"},
	} {
		t.Run(c.name, func(t *testing.T) {
			disk := diskstest.File(t, "disk", size)
			sh(t, "disk=%s; %s", disk, c.script)
			writeAt(t, disk, c.offset, []byte(c.content))
			before := contentOf(t, disk)
			if got, err := Holds(t.Context(), disk); got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
			if !bytes.Equal(before, contentOf(t, disk)) {
				t.Error("the disk has changed")
			}
		})
	}
}
