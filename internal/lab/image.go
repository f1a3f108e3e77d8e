package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Image is on every real host: busybox, with its applets on the path.
const Image = "localhost/busybox:lab"

// writeImage makes an archive of Image, in the format of `docker save`, from this machine's busybox.
func writeImage(path string) error {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return err
	}
	layer, err := busyboxLayer(busybox)
	if err != nil {
		return fmt.Errorf("making the image %s from %s: %w", Image, busybox, err)
	}
	var image archive
	image.file("layer.tar", 0o644, layer)
	image.file("config.json", 0o644, fmt.Appendf(nil,
		`{"architecture":%q,"os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["sh"]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, sha256.Sum256(layer)))
	image.file("manifest.json", 0o644, fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, Image))
	content, err := image.close()
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

func busyboxLayer(path string) ([]byte, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if parsed, err := elf.NewFile(bytes.NewReader(program)); err != nil || parsed.Section(".interp") != nil {
		return nil, errors.New("it is not a static program. Install the package busybox-static")
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return nil, err
	}
	var layer archive
	for _, dir := range []string{"bin/", "etc/", "root/", "usr/", "var/"} {
		layer.add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil)
	}
	layer.add(tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}, nil)
	layer.add(tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/bin", Linkname: "../bin", Mode: 0o777}, nil)
	layer.file("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"))
	layer.file("etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\n"))
	layer.file("bin/busybox", 0o755, program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			layer.add(tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	return layer.close()
}

// archive is a tar file in memory. A tar.Writer keeps its first error, so only close reports one.
type archive struct {
	buffer bytes.Buffer
	writer *tar.Writer
}

func (a *archive) file(name string, mode int64, content []byte) {
	a.add(tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content)
}

func (a *archive) add(header tar.Header, content []byte) {
	if a.writer == nil {
		a.writer = tar.NewWriter(&a.buffer)
	}
	_ = a.writer.WriteHeader(&header)
	_, _ = a.writer.Write(content)
}

func (a *archive) close() ([]byte, error) {
	err := a.writer.Close()
	return a.buffer.Bytes(), err
}
