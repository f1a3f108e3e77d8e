package osimage

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/partition/gpt"
	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/internal/testenv"
)

var published = map[string]string{
	"gzip":                   "gzip -1 <raw >out",
	"gzip in two members":    "(head -c 700000 raw | gzip -1; tail -c +700001 raw | gzip -1) >out",
	"xz":                     "xz -0 <raw >out",
	"xz in blocks":           "xz -0 --block-size=500000 <raw >out",
	"zstd":                   "zstd -q <raw >out",
	"pzstd":                  "pzstd -q <raw >out",
	"bzip2":                  "bzip2 -1 <raw >out",
	"sparse tar.xz":          "cp --sparse=always raw disk.raw; echo x >SUMS; tar -cS SUMS disk.raw | xz -0 >out",
	"qcow2":                  "qemu-img convert -O qcow2 raw out",
	"qcow2 of version 2":     "qemu-img convert -O qcow2 -o compat=0.10 raw out",
	"qcow2 with zlib":        "qemu-img convert -c -O qcow2 raw out",
	"qcow2, small clusters":  "qemu-img convert -c -O qcow2 -o cluster_size=4k raw out",
	"qcow2 with zstd":        "qemu-img convert -c -O qcow2 -o compression_type=zstd raw out",
	"qcow2 with subclusters": "qemu-img convert -O qcow2 -o extended_l2=on raw out",
	"qcow2.xz":               "qemu-img convert -O qcow2 raw q; xz -0 <q >out",
}

func needPackers(t *testing.T) {
	testenv.Need(t, "qemu-img", "xz", "zstd", "bzip2", "mke2fs", "sfdisk")
}

func TestEveryPublishedFormGivesTheSameDisk(t *testing.T) {
	t.Parallel()
	needPackers(t)
	dir, content := makeDisk(t, 512, gpt.LinuxFilesystem)
	want, err := Source{Disk: filepath.Join(dir, "raw")}.pack(t.Context(), t.TempDir(), io.Discard)
	must(t, err)
	compressed, err := os.ReadFile(want.path)
	must(t, err)
	decoder, err := zstd.NewReader(bytes.NewReader(compressed), zstd.WithDecoderMaxWindow(2<<20))
	must(t, err)
	defer decoder.Close()
	raw, err := io.ReadAll(decoder)
	must(t, err)
	if !bytes.Equal(raw, content) || want.RawSize != int64(len(content)) || want.Size != int64(len(compressed)) ||
		want.Digest != fmt.Sprintf("sha256:%x", sha256.Sum256(compressed)) {
		t.Fatalf("%+v does not describe the disk", want)
	}
	for name, script := range published {
		if got, err := (Source{Disk: shell(t, dir, script)}).pack(t.Context(), t.TempDir(), io.Discard); err != nil || got.ImageDisk != want.ImageDisk {
			t.Errorf("%s gave %+v, %v; want %+v", name, got.ImageDisk, err, want.ImageDisk)
		}
	}
}

func TestAFileThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	needPackers(t)
	dir, _ := makeDisk(t, 512, gpt.LinuxFilesystem)
	for name, script := range published {
		work := t.TempDir()
		_, err := Source{Disk: shell(t, dir, script+"; truncate -s $(($(stat -c %s out) * 3 / 4)) out")}.pack(t.Context(), work, io.Discard)
		if err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s: got %v", name, err)
		}
		if _, err := os.Stat(filepath.Join(work, packedFile)); err == nil {
			t.Errorf("%s left a disk behind", name)
		}
	}
}

func TestTheTableGivesSectorSizeAndArchitecture(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		sector       int
		root         gpt.Type
		architecture string
	}{{512, gpt.LinuxRootX86_64, "amd64"}, {4096, gpt.LinuxRootArm64, "arm64"}, {4096, gpt.LinuxFilesystem, ""}} {
		dir, _ := makeDisk(t, c.sector, c.root)
		got, err := Source{Disk: filepath.Join(dir, "raw")}.pack(t.Context(), dir, io.Discard)
		if err != nil || int(got.SectorSize) != c.sector || got.Architecture != c.architecture {
			t.Errorf("%+v gave %+v, %v", c, got, err)
		}
	}
}

func TestWhatCannotBeInstalledIsRefused(t *testing.T) {
	t.Parallel()
	needPackers(t)
	dir, _ := makeDisk(t, 512, gpt.LinuxFilesystem)
	patch := func(offset int, text string) string {
		return fmt.Sprintf("; printf '%s' | dd of=out bs=1 seek=%d conv=notrunc status=none", text, offset)
	}
	const qcow2 = "qemu-img convert -O qcow2 raw out"
	for script, want := range map[string]string{
		"cp raw out" + patch(0x8001, "CD001"):                 "an ISO",
		"mke2fs -q -t ext4 out 2M":                            "ext4 file system without a partition table",
		"truncate -s 2M out; echo , | sfdisk -q out":          "an MBR and no GPT",
		"truncate -s 2M out; echo label: gpt | sfdisk -q out": "has no partitions",
		"cp raw out" + patch(512+40, "x"):                     "GPT is damaged",
		"cp raw out" + patch(1024+60, "x"):                    "GPT is damaged",
		"head -c 600 raw >out":                                "GPT is damaged or cut short",
		"head -c 2097152 raw >out":                            "the disk has 2097152 bytes, and its GPT says 2101248",
		"cp raw out; echo >>out":                              "not whole sectors",
		": >out":                                              "not a disk with a GPT",
		"echo '<html>Sign in</html>' | gzip >out":             "not a disk with a GPT",
		"mkdir out":                        "--from takes a directory",
		"qemu-img convert -O vmdk raw out": "a VMDK; convert it",
		"qemu-img create -q -f qcow2 -F raw -b $PWD/raw out":        "backing file; convert it",
		"qemu-img create -q -f qcow2 -o data_file=data out 2M":      "cannot be read",
		"qemu-img create -q -f qcow2 out 300G":                      "at most 256 GiB",
		"truncate -s 300G out; echo , | sfdisk -q -X gpt out":       "at most 256 GiB",
		qcow2 + patch(36, `\177`):                                   "out of bounds",
		qcow2 + patch(79, `\2`):                                     "corrupt; repair it",
		"gzip -1 <raw >out" + patch(50000, "xxxx"):                  "damaged",
		"tar -c raw | gzip -1 >out" + patch(50000, "xxxx"):          "damaged",
		"cp raw other; tar -cf out raw other":                       `both "raw" and "other"`,
		"echo x >note; tar -cf out note":                            "has no disk",
		"gzip <raw | gzip | gzip | gzip | gzip | gzip | gzip  >out": "packed too many times",
	} {
		path := shell(t, dir, script)
		if _, err := (Source{Disk: path}).pack(t.Context(), t.TempDir(), io.Discard); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestABuiltDiskIsCompressedAgainOnlyIfItHasChanged(t *testing.T) {
	t.Parallel()
	dir, _ := makeDisk(t, 512, gpt.LinuxFilesystem)
	shell(t, dir, "mv raw disk.raw; mkdir installer; echo k >installer/kernel; echo i >installer/initramfs")
	must(t, PackBuilt(t.Context(), dir, io.Discard))
	gather := func() (digest string, compressed bool) {
		var progress strings.Builder
		spec, _, err := Source{Built: dir}.gather(t.Context(), t.TempDir(), &progress)
		must(t, err)
		return spec.Disk.Digest, progress.Len() > 0
	}
	first, compressed := gather()
	if compressed {
		t.Error("a disk that had not changed was compressed again")
	}
	shell(t, dir, "printf x | dd of=disk.raw bs=1 seek=1500000 conv=notrunc status=none; touch -d tomorrow disk.raw")
	if second, _ := gather(); second == first {
		t.Error("a disk that had changed was passed over for the old one")
	}
	shell(t, dir, "rm disk.raw")
	if alone, _ := gather(); alone != first {
		t.Error("the compressed disk does not serve by itself")
	}
}
