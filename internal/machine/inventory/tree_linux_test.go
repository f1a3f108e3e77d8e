package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tree is a sysfs that a test writes. Paths are below sys.
type tree struct {
	t    *testing.T
	root string
}

func newTree(t *testing.T) tree {
	s := tree{t, t.TempDir()}
	s.must(os.MkdirAll(s.path("block"), 0o755))
	return s
}

func (s tree) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s tree) path(path string) string { return filepath.Join(s.root, "sys", path) }

// write takes attributes as name=value.
func (s tree) write(dir string, attributes ...string) {
	s.must(os.MkdirAll(s.path(dir), 0o755))
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "=")
		path := s.path(dir + "/" + name)
		s.must(os.MkdirAll(filepath.Dir(path), 0o755))
		s.must(os.WriteFile(path, []byte(value+"\n"), 0o644))
	}
}

func (s tree) link(from, to string) {
	s.write(filepath.Dir(from))
	s.write(to)
	relative, err := filepath.Rel(filepath.Dir(from), to)
	s.must(err)
	s.must(os.Symlink(relative, s.path(from)))
}

// block adds a block device of 1 GiB below devices/parent. Only one in virtual/block has no device.
func (s tree) block(parent, name string, attributes ...string) {
	parent = "devices/" + parent
	dir := parent + "/block/" + name
	if strings.HasPrefix(name, "nvme") {
		dir = parent + "/" + name
	}
	s.write(dir, append([]string{"size=2097152", "removable=0", "hidden=0", "queue/logical_block_size=512"}, attributes...)...)
	s.link("block/"+name, dir)
	if parent != "devices/virtual" {
		s.link(dir+"/device", parent)
	}
}

// scsi adds a disk whose serial number is its name, unless the device's attributes say otherwise.
func (s tree) scsi(device, name string, attributes ...string) {
	s.write("devices/"+device, append([]string{"type=0", "vpd_pg80=" + page(0x80, "  "+name)}, attributes...)...)
	s.block(device, name)
}

// subsystem adds a namespace as a kernel with multipathing shows it. Each controller is its directory, a space and its transport.
func (s tree) subsystem(name string, controllers ...string) {
	subsystem := "virtual/nvme-subsystem/nvme-subsys" + name[4:5]
	s.write("devices/"+subsystem, "serial=S1  ", "model=Fast  Drive  ")
	for _, controller := range controllers {
		dir, transport, _ := strings.Cut(controller, " ")
		s.write("devices/"+dir, "transport="+transport)
		s.link("devices/"+subsystem+"/"+filepath.Base(dir), "devices/"+dir)
		s.block(dir, name[:5]+"c"+filepath.Base(dir)[4:]+name[5:], "hidden=1")
	}
	s.block(subsystem, name, "nsid=1", "wwid=eui.0025380000000001")
}

func page(code byte, content string) string {
	return string([]byte{0, code, byte(len(content) >> 8), byte(len(content))}) + content
}

// identify is page 89 of a SATA drive.
func identify(word0 byte, serial, model string) string {
	data := []byte(strings.Repeat(" ", 56+512))
	data[56] = word0
	for offset, text := range map[int]string{56 + 20: serial, 56 + 54: model} {
		for i := range len(text) {
			data[offset+(i^1)] = text[i]
		}
	}
	return "vpd_pg89=" + page(0x89, string(data))
}
