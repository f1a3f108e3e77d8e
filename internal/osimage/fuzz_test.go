package osimage

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lima-vm/go-qcow2reader/image/qcow2"

	"github.com/muster/muster/api"
)

// The input is tried as the start of a disk, and then with its GPT's checksums put right.
func FuzzATableGivesADiskOfWholeSectors(f *testing.F) {
	header, _ := binary.Append(make([]byte, 512), binary.LittleEndian, gptHeader{Signature: [8]byte([]byte("EFI PART")), Size: 92, Backup: 4095, Entries: 2, EntryCount: 1, EntrySize: 128})
	f.Add(slices.Concat(header, make([]byte, 1024-len(header)), bytes.Repeat([]byte{1}, 128)))
	f.Add(header)
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, head := range [][]byte{input, withChecksums(input)} {
			if got, err := readTable(head); err == nil && (got.size <= 0 || got.size > api.MaxImageDisk || got.size%int64(got.sectorSize) != 0) {
				t.Errorf("got %+v", got)
			}
		}
	})
}

func withChecksums(head []byte) []byte {
	const sector = 512
	var h gptHeader
	if _, err := binary.Decode(head[min(sector, len(head)):], binary.LittleEndian, &h); err != nil {
		return head
	}
	head = bytes.Clone(head)
	part := func(from, length uint64) []byte {
		rest := head[min(from, uint64(len(head))):]
		return rest[:min(length, uint64(len(rest)))]
	}
	binary.LittleEndian.PutUint32(head[sector+88:], crc32.ChecksumIEEE(part(h.Entries*sector, uint64(h.EntryCount)*uint64(h.EntrySize))))
	clear(head[sector+16:][:4])
	binary.LittleEndian.PutUint32(head[sector+16:], crc32.ChecksumIEEE(part(sector, uint64(h.Size))))
	return head
}

func FuzzAQcow2GivesItsSizeOrAnError(f *testing.F) {
	// Clusters of 512 bytes: the header, the L1 table, an L2 table and the data.
	for _, version := range []uint32{2, 3} {
		seed := make([]byte, 2048)
		_, _ = binary.Encode(seed, binary.BigEndian, qcow2.HeaderFieldsV2{Magic: qcow2.MagicType([]byte("QFI\xfb")), Version: version, ClusterBits: 9, Size: 1024, L1Size: 1, L1TableOffset: 512})
		if version == 3 {
			seed[99], seed[103] = 4, 104
		}
		binary.BigEndian.PutUint64(seed[512:], 1024)
		binary.BigEndian.PutUint64(seed[1024:], 1536)
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "disk")
	f.Fuzz(func(t *testing.T, content []byte) {
		must(t, os.WriteFile(path, content, 0o600))
		file, err := os.Open(path)
		must(t, err)
		defer file.Close()
		const most = 1 << 20
		var read int64
		err = unwrapper{ctx: t.Context(), use: func(raw *bufio.Reader) (err error) {
			read, err = io.Copy(io.Discard, io.LimitReader(raw, most))
			return err
		}}.openQcow2(file)
		if err == nil && uint64(read) != min(binary.BigEndian.Uint64(content[24:]), most) {
			t.Errorf("it gives %d bytes of %d", read, binary.BigEndian.Uint64(content[24:]))
		}
	})
}
