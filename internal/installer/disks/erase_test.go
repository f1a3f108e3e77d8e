//go:build linux

package disks

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/disks/diskstest"
)

// oddSize is a multiple of nothing but a sector, and longer than the ends, which are cleared whatever the means.
const oddSize = 9*mebibyte + 512

func wantErased(t *testing.T, path string) {
	t.Helper()
	if at := bytes.Index(contentOf(t, path), []byte(secret)); at >= 0 {
		t.Errorf("data has survived at byte %d", at)
	}
	if holds, err := Holds(t.Context(), path); holds != "" || err != nil {
		t.Errorf("the erased disk holds %q, %v", holds, err)
	}
}

func TestEachMeansOfTheKernelReachesTheLastSector(t *testing.T) {
	disk, file := diskstest.Loop(t, oddSize, 512)
	for _, erase := range []func(*device, context.Context, func(int)) error{(*device).discard, (*device).overwrite} {
		fillWithSecrets(t, disk, oddSize)
		d, err := open(disk, os.O_RDWR)
		must(t, err)
		must(t, erase(d, t.Context(), func(int) {}))
		must(t, d.Close())
		if !isAll(contentOf(t, file), 0) {
			t.Error("the file behind the disk is not all zeroes")
		}
	}
}

func TestALargeSparseDiskIsDiscardedAndLosesItsPartitions(t *testing.T) {
	device, file := diskstest.Loop(t, 20<<30, 512)
	sh(t, "printf 'label: gpt\n,1G\n' | sfdisk -q --no-tell-kernel %s; partx --update %[1]s; test -b %[1]sp1", device)
	writeAt(t, device, 13<<30, []byte(secret))
	var percents []int
	method, err := Erase(t.Context(), device, func(p int) { percents = append(percents, p) }, quiet)
	if err != nil || method != api.EraseDiscard || !slices.IsSorted(percents) || !slices.Contains(percents, 50) {
		t.Fatalf("got %q, %v, with the progress %v", method, err, percents)
	}
	sh(t, "test ! -e %sp1; cmp -n 4096 -i %d:0 %s /dev/zero; test $(du -m %[3]s | cut -f1) -lt 16", device, 13<<30, file)
}

func TestAMountedDiskIsNotErased(t *testing.T) {
	device, _ := diskstest.Loop(t, 8*mebibyte, 512)
	dir := t.TempDir()
	sh(t, "printf 'label: gpt\n,4M\n' | sfdisk -q --no-tell-kernel %s; partx --update %[1]s; mke2fs -q -t ext4 %[1]sp1; mount %[1]sp1 %s", device, dir)
	defer sh(t, "umount %s", dir)
	_, err := Erase(t.Context(), device, func(int) {}, quiet)
	wantError(t, err, "busy")
}

func TestADiskThatLiesAboutEveryMeansFails(t *testing.T) {
	d, err := open(diskstest.File(t, "disk", 64*mebibyte), os.O_RDWR)
	must(t, err)
	defer d.Close()
	only := func(e extent) func(context.Context, func(int)) error {
		return func(context.Context, func(int)) error { return d.deallocate(e) }
	}
	_, err = d.eraseBy(t.Context(), []means{
		{api.EraseSanitize, "nothing", func(context.Context, func(int)) error { return nil }},
		{api.EraseSecureFormat, "all but the tail", only(extent{0, d.size - 512})},
		{api.EraseSecureFormat, "all but a hundredth", func(context.Context, func(int)) error {
			must(t, d.deallocate(extent{0, d.size / 2}))
			return d.deallocate(extent{d.size/2 + d.size/100, d.size})
		}},
		{api.EraseDiscard, "noise", func(context.Context, func(int)) error {
			_, err := d.WriteAt(bytes.Repeat([]byte{1}, int(d.size)), 0)
			return err
		}},
	}, func(int) {}, quiet)
	wantError(t, err, "replace the disk")
	if strings.Count(err.Error(), "is not erased") != 4 {
		t.Errorf("not each means was caught: %v", err)
	}
}

// firmware stands in for nvme and hdparm. It logs what changes a drive, and answers a question with the next line of statuses.
// An erase fills the disk with noise, unless its arguments have a word of lies or of refuses.
const firmware = `#!/bin/sh
cd "$(dirname "$0")"
case "$*" in
id-ctrl*|-I*) cat identity; exit;;
id-ns*) head -c 26 /dev/zero; printf '\043'; head -c 4069 /dev/zero; exit;;
sanitize-log*|--sanitize-status*) printf "$(head -n 1 statuses)"; sed -i '1{$!d}' statuses; exit;;
esac
echo "$*" >>calls
echo "$*" | grep -qFf refuses && exit 5
echo "$*" | grep -qFf lies || tr a-zA-Z2-7 '#' <"$DISK" | dd of="$DISK" bs=1M conv=notrunc status=none
`

func nvmeIdentity(bytes map[int]byte) string {
	identity := make([]byte, nvmeIdentitySize)
	for offset, value := range bytes {
		identity[offset] = value
	}
	return string(identity)
}

func TestEraseTakesTheBestMeansThatWorks(t *testing.T) {
	const (
		never, done, half, failed = `\377\377\0\0`, `\377\377\1\1`, `\0\200\2\0`, `\377\377\3\0`
		ataDone, ataHalf          = `State: SD0 Sanitize Idle\n Last Sanitize Operation Completed Without Error`, `State: SD2\n Progress: 0x7fff (50%%)`
		ata                       = "*\tSANITIZE feature set\n*\tCRYPTO_SCRAMBLE_EXT command\n*\tOVERWRITE_EXT command\n"
	)
	full := nvmeIdentity(map[int]byte{nvmeSANICAP: 3, nvmeOACS: 2, nvmeFNA: 4})
	for _, c := range []struct {
		name, disk, identity string
		statuses             []string
		lies, refuses        string
		want                 api.EraseMethod
		calls                []string
		halfway              bool
	}{
		{name: "sanitize", identity: full, statuses: []string{never, half, done}, want: api.EraseSanitize, calls: []string{"--sanact=2"}, halfway: true},
		{name: "a sanitize from before a power cut", identity: full, statuses: []string{half, done}, want: api.EraseSanitize, calls: []string{"--sanact=2"}, halfway: true},
		{name: "a sanitize that lies", identity: full, statuses: []string{done}, lies: "sanact", want: api.EraseSecureFormat, calls: []string{"--sanact=2", "--sanact=4", "--ses=2"}},
		{name: "a sanitize that fails", identity: full, statuses: []string{never, failed, done}, want: api.EraseSanitize, calls: []string{"--sanact=2", "--sanact=1", "--sanact=4"}},
		{name: "a format that lies", identity: nvmeIdentity(map[int]byte{nvmeOACS: 2}), lies: "format", want: api.EraseDiscard, calls: []string{"--ses=1 --lbaf=19"}},
		{name: "a shared drive", identity: nvmeIdentity(map[int]byte{nvmeCMIC: 3, nvmeSANICAP: 3, nvmeOACS: 2}), statuses: []string{never}, want: api.EraseSecureFormat, calls: []string{"--ses=1"}},
		{name: "a shared drive that formats all namespaces", identity: nvmeIdentity(map[int]byte{nvmeCMIC: 2, nvmeOACS: 2, nvmeFNA: 2}), want: api.EraseDiscard},
		{name: "a fabric", identity: nvmeIdentity(map[int]byte{nvmeIOCCSZ: 4, nvmeOACS: 2})},
		{name: "ATA", disk: "sda", identity: ata, statuses: []string{"State: SD0", ataHalf, ataDone}, want: api.EraseSanitize, calls: []string{"crypto-scramble"}, halfway: true},
		{name: "frozen ATA", disk: "sda", identity: ata, statuses: []string{"State: SD1"}, refuses: "sanitize", want: api.EraseDiscard, calls: []string{"crypto-scramble", "overwrite-passes 1"}},
		{name: "ATA with only a security erase", disk: "sda", identity: "Security:\n\tsupported\n\tnot\tfrozen\n", want: api.EraseDiscard},
	} {
		t.Run(c.name, func(t *testing.T) {
			disk := diskstest.File(t, cmp.Or(c.disk, "nvme0n1"), oddSize)
			fillWithSecrets(t, disk, oddSize)
			dir := diskstest.Tree(t, map[string]string{
				"nvme": firmware, "hdparm": "-> nvme", "identity": c.identity, "statuses": strings.Join(c.statuses, "\n"), "lies": c.lies, "refuses": c.refuses, "calls": "",
			})
			must(t, os.Chmod(filepath.Join(dir, "nvme"), 0o755))
			t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
			t.Setenv("DISK", disk)

			var percents []int
			method, err := Erase(t.Context(), disk, func(p int) { percents = append(percents, p) }, quiet)
			calls := slices.Collect(strings.Lines(string(contentOf(t, filepath.Join(dir, "calls")))))
			if method != c.want || !slices.EqualFunc(calls, c.calls, strings.Contains) || slices.Contains(percents, 50) != c.halfway {
				t.Fatalf("got %q, %v, by %q, with the progress %v; want %q by %q", method, err, calls, percents, c.want, c.calls)
			}
			if c.want != "" {
				wantErased(t, disk)
			} else if wantError(t, err, "fabric"); bytes.Count(contentOf(t, disk), []byte(secret)) != oddSize/len(secret) {
				t.Error("the disk was written to")
			}
		})
	}
}
