package testenv

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// ownFault is in each line by which a manager or an agent logs a fault that it has contained, such as a panic.
const ownFault = "this is a fault in Muster"

// FaultWatch is a test's output as a log. It fails the test when a fault is logged.
type FaultWatch struct{ testing.TB }

func (w FaultWatch) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(ownFault)) {
		w.Fail()
	}
	return w.Output().Write(line)
}

// NoFaultsIn fails the test if any file *.log below a directory tells of a fault.
func NoFaultsIn(t testing.TB, dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".log" {
			return nil
		}
		content, _ := os.ReadFile(path)
		if i := bytes.Index(content, []byte(ownFault)); i >= 0 {
			t.Errorf("%s has: %.3000s", path, content[bytes.LastIndexByte(content[:i], '\n')+1:])
		}
		return nil
	})
}
