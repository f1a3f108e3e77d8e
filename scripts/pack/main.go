// Pack prints the parts of `make dist` that come from Go code: the agent's unit, and the container image.
package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/release/imagearchive"
)

const (
	binaryPath = "/usr/bin/muster"
	// authorities are for OIDC issuers, BMCs and external stores. Go looks for them here.
	authorities = "/etc/ssl/certs/ca-certificates.crt"
	nobody      = 65532
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	var content []byte
	switch {
	case len(args) == 1 && args[0] == "agent-unit":
		content = []byte(strings.ReplaceAll(enroll.Unit, enroll.BinaryPath, binaryPath))
	case len(args) == 4 && args[0] == "image":
		content, err = image(args[1], args[2], args[3])
	default:
		err = errors.New("usage: pack agent-unit | pack image NAME ARCHITECTURE BINARY")
	}
	if err == nil {
		_, err = os.Stdout.Write(content)
	}
	return err
}

func image(name, architecture, binary string) ([]byte, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	trusted, err := os.ReadFile(authorities)
	if err != nil {
		return nil, fmt.Errorf("%w. Install the package ca-certificates", err)
	}
	directory := func(path string, mode int64, owner int) imagearchive.Entry {
		return imagearchive.Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: mode, Uid: owner, Gid: owner}}
	}
	var entries []imagearchive.Entry
	for _, path := range []string{"etc", "etc/ssl", "etc/ssl/certs", "usr", "usr/bin", "var", "var/lib"} {
		entries = append(entries, directory(path, 0o755, 0))
	}
	return imagearchive.Image{
		Name: name, Architecture: architecture,
		Config: imagearchive.Config{User: fmt.Sprintf("%d:%[1]d", nobody), Env: []string{"PATH=/usr/bin"}, Entrypoint: []string{binaryPath}, Cmd: []string{"server"}},
		Entries: append(entries, directory("tmp", 0o1777, 0), directory("var/lib/muster", 0o700, nobody),
			imagearchive.File(authorities[1:], 0o644, trusted), imagearchive.File(binaryPath[1:], 0o755, program)),
	}.Archive()
}
