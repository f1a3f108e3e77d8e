package osimage

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// makeDisk writes the file raw in a new directory: a GPT, some noise, some text and zeroes. Its length is no multiple of a qcow2's cluster.
func makeDisk(t *testing.T, sector int, root gpt.Type) (dir string, content []byte) {
	t.Helper()
	const size = 2<<20 + 4096
	dir = t.TempDir()
	content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content[1<<20:][:100<<10])
	copy(content[5<<18:], bytes.Repeat([]byte("a system\n"), 30000))
	file, err := os.Create(filepath.Join(dir, "raw"))
	must(t, err)
	defer file.Close()
	_, err = file.Write(content)
	must(t, err)
	table := gpt.Table{LogicalSectorSize: sector, ProtectiveMBR: true, Partitions: []*gpt.Partition{
		{Index: 1, Type: root, Start: uint64(1 << 20 / sector), End: uint64(7<<18/sector - 1), Size: 3 << 18},
	}}
	must(t, table.Write(file, size))
	content, err = os.ReadFile(file.Name())
	must(t, err)
	return dir, content
}

// shell runs a script in a directory, and returns the path of the file out there.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin; rm -rf out; "+script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return filepath.Join(dir, "out")
}
