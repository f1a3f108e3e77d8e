package osimage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/muster/muster/api"
)

// table is what a disk's GPT says of it. It is read from the disk's start alone, since the rest is a stream.
type table struct {
	sectorSize   int32
	size         int64
	architecture string
}

type gptHeader struct {
	Signature                     [8]byte
	Revision, Size, CRC, _        uint32
	Self, Backup, First, Last     uint64
	GUID                          [16]byte
	Entries                       uint64
	EntryCount, EntrySize, AllCRC uint32
}

// rootTypes are the types of root partition that name an architecture, as they lie on the disk.
var rootTypes = map[string]string{
	"\xe3\xbc\x68\x4f\xcd\xe8\xb1\x4d\x96\xe7\xfb\xca\xf9\x84\xb7\x09": "amd64",
	"\x45\xb0\x21\xb9\xf0\x1d\xc3\x41\xaf\x44\x4c\x6f\x28\x0d\x3f\xae": "arm64",
}

const (
	wantCloudImage = "; use the distribution's cloud image, which is a whole disk, or make one with `muster image build`"
	wantConverted  = "; convert it with `qemu-img convert -O qcow2 FILE disk.qcow2`"
)

// otherFormats are what people mistake for a disk image.
var otherFormats = []struct {
	offset       int
	magic, fault string
}{
	{0x438, "\x53\xef", "it is an ext4 file system without a partition table" + wantCloudImage},
	{0, "XFSB", "it is an XFS file system without a partition table" + wantCloudImage},
	{0x10040, "_BHRfS_M", "it is a Btrfs file system without a partition table" + wantCloudImage},
	{0, "hsqs", "it is a SquashFS file system without a partition table" + wantCloudImage},
	{0, "KDMV", "it is a VMDK" + wantConverted},
	{0, "vhdxfile", "it is a VHDX" + wantConverted},
	{0, "conectix", "it is a VHD" + wantConverted},
	{0x40, "\x7f\x10\xda\xbe", "it is a VDI" + wantConverted},
	{0, "PK\x03\x04", "it is a ZIP archive; unpack the disk with `unzip`"},
	{0x1c2, "\xee", "its GPT is damaged or cut short; fetch the file again"},
	{0x1fe, "\x55\xaa", "it has an MBR and no GPT; use the distribution's image for UEFI"},
}

func hasAt(head []byte, offset int, magic string) bool {
	return bytes.HasPrefix(head[min(offset, len(head)):], []byte(magic))
}

func readTable(head []byte) (table, error) {
	// An ISO that also boots from a stick has a GPT.
	if hasAt(head, 0x8001, "CD001") {
		return table{}, errors.New("it is an ISO, which boots an installer of its own" + wantCloudImage)
	}
	for _, sector := range []int{512, 4096} {
		if hasAt(head, sector, "EFI PART") {
			return readGPT(head, sector)
		}
	}
	for _, format := range otherFormats {
		if hasAt(head, format.offset, format.magic) {
			return table{}, errors.New(format.fault)
		}
	}
	return table{}, errors.New("it is not a disk with a GPT, raw or qcow2" + wantCloudImage)
}

func readGPT(head []byte, sector int) (table, error) {
	damaged := errors.New("its GPT is damaged or cut short; fetch the file again")
	var header gptHeader
	length, err := binary.Decode(head[sector:], binary.LittleEndian, &header)
	if err != nil || header.Size < uint32(length) || header.Size > uint32(len(head)-sector) {
		return table{}, damaged
	}
	summed := slices.Clone(head[sector:][:header.Size])
	clear(summed[16:20])
	if crc32.ChecksumIEEE(summed) != header.CRC || header.EntrySize < 128 || header.Entries > uint64(len(head)/sector) {
		return table{}, damaged
	}
	entries, size := head[int(header.Entries)*sector:], uint64(header.EntryCount)*uint64(header.EntrySize)
	if size > uint64(len(entries)) || crc32.ChecksumIEEE(entries[:size]) != header.AllCRC {
		return table{}, damaged
	}
	if header.Backup >= uint64(api.MaxImageDisk)/uint64(sector) {
		return table{}, errTooLarge
	}
	if !slices.ContainsFunc(entries[:size], func(b byte) bool { return b != 0 }) {
		return table{}, errors.New("its GPT has no partitions" + wantCloudImage)
	}
	t := table{sectorSize: int32(sector), size: int64(header.Backup+1) * int64(sector)}
	for entry := range slices.Chunk(entries[:size], int(header.EntrySize)) {
		if architecture := rootTypes[string(entry[:16])]; architecture != "" {
			t.architecture = architecture
		}
	}
	return t, nil
}

// fits refuses a disk that does not have the length which its table promises. A longer one has only been enlarged.
func (t table) fits(size int64) error {
	switch {
	case size > api.MaxImageDisk:
		return errTooLarge
	case size < t.size:
		return fmt.Errorf("it is cut short: the disk has %d bytes, and its GPT says %d; fetch the file again", size, t.size)
	case size%int64(t.sectorSize) != 0:
		return fmt.Errorf("the disk has %d bytes, which are not whole sectors of %d; fetch the file again", size, t.sectorSize)
	}
	return nil
}
