package enroll

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
)

// Binary is a build of Muster to put on machines.
type Binary struct {
	content []byte
	digest  string
}

// Binaries holds a build for each processor, by the name that `uname -m` gives it.
type Binaries map[string]Binary

// LoadBinaries reads these files and then, for a processor that none is for, takes the running program.
func LoadBinaries(paths []string) (Binaries, error) {
	binaries := Binaries{}
	if self, err := os.Executable(); err == nil {
		_ = binaries.load(self) // on macOS it is no Linux program
	}
	for _, path := range paths {
		if err := binaries.load(path); err != nil {
			return nil, err
		}
	}
	return binaries, nil
}

func (b Binaries) load(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading --binary: %w", err)
	}
	processors := map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64"}
	program, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || processors[program.Machine] == "" {
		return fmt.Errorf("--binary %s is not a Linux program for amd64 or arm64", path)
	}
	b[processors[program.Machine]] = Binary{content: content, digest: fmt.Sprintf("%x", sha256.Sum256(content))}
	return nil
}

func (b Binaries) pick(system, processor string) (Binary, error) {
	architecture := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[processor]
	if system != "Linux" || architecture == "" {
		return Binary{}, fmt.Errorf("it runs %s on %s; a host needs Linux on amd64 or arm64", system, processor)
	}
	binary, ok := b[processor]
	if !ok {
		return Binary{}, fmt.Errorf("it needs muster for linux/%[1]s, which this one is not. Build that with `GOOS=linux GOARCH=%[1]s make build`, and give it with --binary", architecture)
	}
	return binary, nil
}
