package baresim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"

	"github.com/klauspost/compress/zstd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// BrokenImage is the name of one that is written like any other, and does not boot.
const BrokenImage = "broken"

// labelSize is the room for an image's name, at the start of its disk.
const labelSize = 512

// AddImage adds an Image for simulated machines. Its disk has its name and so many KiB of noise, and its installer's files are placeholders.
func AddImage(ctx context.Context, manager *client.Client, name string, kib int) error {
	raw := make([]byte, labelSize+kib<<10)
	copy(raw, name)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw[labelSize:])
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	defer encoder.Close()
	put := func(content []byte) (digest string, size int64) {
		if digest = fmt.Sprintf("sha256:%x", sha256.Sum256(content)); err == nil {
			err = manager.PutFile(ctx, digest, bytes.NewReader(content))
		}
		return digest, int64(len(content))
	}
	spec := api.ImageSpec{Architecture: runtime.GOARCH, Disk: api.ImageDisk{RawSize: int64(len(raw)), SectorSize: 512}}
	spec.Disk.Digest, spec.Disk.Size = put(encoder.EncodeAll(raw, nil))
	for _, part := range api.InstallerFileNames() {
		file := api.InstallerFile{Name: part}
		file.Digest, file.Size = put([]byte(part))
		spec.Installer = append(spec.Installer, file)
	}
	if err == nil {
		_, err = manager.Images().Create(ctx, &api.Image{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	}
	return err
}

// WriteProgram writes the least that a boot server takes for the installer's program, which spares it compressing a whole binary.
func WriteProgram(path string) error {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT)}
	if runtime.GOARCH == "arm64" {
		header.Machine = uint16(elf.EM_AARCH64)
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	content, err := binary.Append(nil, binary.LittleEndian, header)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
