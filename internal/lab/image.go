package lab

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/muster/muster/internal/release/imagearchive"
)

// Image is on every real host: busybox, with its applets on the path.
const Image = "localhost/busybox:lab"

// writeImage makes an archive of Image from this machine's busybox.
func writeImage(path string) error {
	entries, err := busyboxEntries()
	if err != nil {
		return fmt.Errorf("making the image %s: %w", Image, err)
	}
	config := imagearchive.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sh"}}
	content, err := imagearchive.Image{Name: Image, Config: config, Entries: entries}.Archive()
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

func busyboxEntries() ([]imagearchive.Entry, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if parsed, err := elf.NewFile(bytes.NewReader(program)); err != nil || parsed.Section(".interp") != nil {
		return nil, fmt.Errorf("%s is not a static program. Install the package busybox-static", path)
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return nil, err
	}
	entries := []imagearchive.Entry{
		directory("bin/", 0o755), directory("etc/", 0o755), directory("root/", 0o700), directory("tmp/", 0o1777), directory("usr/", 0o755),
		symlink("usr/bin", "../bin"),
		imagearchive.File("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
		imagearchive.File("etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\n")),
		imagearchive.File("bin/busybox", 0o755, program),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, symlink("bin/"+applet, "busybox"))
		}
	}
	return entries, nil
}

func directory(name string, mode int64) imagearchive.Entry {
	return imagearchive.Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

func symlink(name, target string) imagearchive.Entry {
	return imagearchive.Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}
