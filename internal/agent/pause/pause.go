// Package pause makes the image that holds each pod's namespaces, so that a cluster needs no registry.
//
// The program is some twenty machine instructions. Muster's own binary could do the job,
// but would cost every pod megabytes of memory and every host the unpacking of a large image.
package pause

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/muster/muster/internal/release/imagearchive"
)

// Image is the image's name. Change the tag whenever the program changes.
const Image = "localhost/muster/pause:1"

// Archive returns the image for this machine.
func Archive() ([]byte, error) {
	program, err := Program(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	return imagearchive.Image{
		Name:    Image,
		Config:  imagearchive.Config{User: "65535:65535", Entrypoint: []string{"/pause"}},
		Entries: []imagearchive.Entry{imagearchive.File("pause", 0o755, program)},
	}.Archive()
}

// Program returns a static executable that ignores SIGCHLD, so that the kernel reaps a pod's orphans,
// and exits with status 0 on SIGINT or SIGTERM.
func Program(architecture string) ([]byte, error) {
	switch architecture {
	case "amd64":
		return executable(elf.EM_X86_64, amd64)
	case "arm64":
		return executable(elf.EM_AARCH64, arm64)
	}
	return nil, fmt.Errorf("there is no pause program for %s; hosts must be amd64 or arm64", architecture)
}

var amd64 = []byte{
	0x6a, 0, 0x6a, 0, 0x6a, 0, 0x6a, 1, // push struct sigaction{handler: SIG_IGN}
	0xb8, 13, 0, 0, 0, // mov eax, rt_sigaction
	0xbf, 17, 0, 0, 0, // mov edi, SIGCHLD
	0x48, 0x89, 0xe6, // mov rsi, rsp
	0x31, 0xd2, // xor edx, edx
	0x41, 0xba, 8, 0, 0, 0, // mov r10d, sizeof(sigset_t)
	0x0f, 0x05, // syscall

	0x68, 0x02, 0x40, 0, 0, // push the set {SIGINT, SIGTERM}
	0xb8, 14, 0, 0, 0, // mov eax, rt_sigprocmask
	0x31, 0xff, // xor edi, edi: SIG_BLOCK
	0x48, 0x89, 0xe6, // mov rsi, rsp
	0x0f, 0x05, // syscall

	0xb8, 128, 0, 0, 0, // wait: mov eax, rt_sigtimedwait
	0x48, 0x89, 0xe7, // mov rdi, rsp
	0x31, 0xf6, // xor esi, esi
	0x0f, 0x05, // syscall
	0x85, 0xc0, // test eax, eax
	0x78, 0xf0, // js wait

	0xb8, 60, 0, 0, 0, // mov eax, exit
	0x31, 0xff, // xor edi, edi
	0x0f, 0x05, // syscall
}

var arm64 = []uint32{
	0xd2800020, // mov x0, SIG_IGN
	0xa9bf7fff, // stp xzr, xzr, [sp, -16]!
	0xa9bf7fe0, // stp x0, xzr, [sp, -16]!
	0xd2800220, // mov x0, SIGCHLD
	0x910003e1, // mov x1, sp
	0xd2800002, // mov x2, 0
	0xd2800103, // mov x3, sizeof(sigset_t)
	0xd28010c8, // mov x8, rt_sigaction
	0xd4000001, // svc 0

	0xd2880040, // mov x0, the set {SIGINT, SIGTERM}
	0xf90003e0, // str x0, [sp]
	0xd2800000, // mov x0, SIG_BLOCK
	0xd28010e8, // mov x8, rt_sigprocmask
	0xd4000001, // svc 0

	0x910003e0, // wait: mov x0, sp
	0xd2800001, // mov x1, 0
	0xd2801128, // mov x8, rt_sigtimedwait
	0xd4000001, // svc 0
	0xb7ffff80, // tbnz x0, 63, wait

	0xd2800000, // mov x0, 0
	0xd2800ba8, // mov x8, exit
	0xd4000001, // svc 0
}

func executable[Word byte | uint32](machine elf.Machine, code []Word) ([]byte, error) {
	const base, headerSize, segmentSize = 0x400000, 64, 56
	size := uint64(headerSize + 2*segmentSize + binary.Size(code))
	var out bytes.Buffer
	err := binary.Write(&out, binary.LittleEndian, struct {
		elf.Header64
		Text, Stack elf.Prog64
	}{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
			Entry: base + headerSize + 2*segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 2,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Paddr: base, Filesz: size, Memsz: size, Align: 0x10000},
		elf.Prog64{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	})
	if err == nil {
		err = binary.Write(&out, binary.LittleEndian, code)
	}
	return out.Bytes(), err
}
