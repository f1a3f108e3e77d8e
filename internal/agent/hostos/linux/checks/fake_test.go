package checks

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// files maps paths to contents. Content that starts with "-> " makes a symbolic link.
type files map[string]string

func fakeHost(t *testing.T, sets ...files) host {
	t.Helper()
	h := host{Options: Options{DataDir: "/var/lib/muster/agent"}, root: t.TempDir(), searchPath: []string{"/usr/bin", "/usr/sbin"}}
	for _, set := range sets {
		for name, content := range set {
			path := filepath.Join(h.root, name)
			err := os.MkdirAll(filepath.Dir(path), 0o755)
			if target, isLink := strings.CutPrefix(content, "-> "); isLink && err == nil {
				err = os.Symlink(target, path)
			} else if err == nil {
				err = os.WriteFile(path, []byte(content), 0o755)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return h
}

func expect(t *testing.T, got api.HostCheck, severity api.Severity, found string) {
	t.Helper()
	if got.Severity != severity || !strings.Contains(got.Found, found) {
		t.Errorf("got %+v, want %s with %q", got, severity, found)
	}
	if (got.Fix == "") != (got.Severity == api.CheckPassed) {
		t.Errorf("a finding, and only a finding, has a fix: %+v", got)
	}
}

func running(pid, name string, command ...string) files {
	return files{"/proc/" + pid + "/comm": name + "\n", "/proc/" + pid + "/cmdline": strings.Join(command, "\x00")}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return packed.String()
}

// programWith returns the smallest ELF file with one segment of a type.
func programWith(segment elf.ProgType) string {
	header := elf.Header64{Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var file bytes.Buffer
	_ = binary.Write(&file, binary.LittleEndian, header)
	_ = binary.Write(&file, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})
	return file.String()
}
