package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The input is an archive's one member: its name, its type and what it links to.
func FuzzAnArchiveWritesOnlyWantedFiles(f *testing.F) {
	f.Add("bin/bridge", byte(tar.TypeReg), "")
	f.Add("../../bridge", byte(tar.TypeReg), "")
	f.Add("bridge", byte(tar.TypeSymlink), "../../outside")
	f.Add("bridge/..", byte(tar.TypeReg), "")
	packer := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, name string, kind byte, link string) {
		var content bytes.Buffer
		packer.Reset(&content)
		archive := tar.NewWriter(packer)
		if errors.Join(archive.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Linkname: link}), archive.Close(), packer.Close()) != nil {
			return
		}
		around := t.TempDir()
		dir := filepath.Join(around, "a", "b", "release")
		failure := source{members: only("cni/", "bridge")}.unpack(&content, dir)
		written := false
		err := filepath.WalkDir(around, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if written = true; path != filepath.Join(dir, "cni", "bridge") || !entry.Type().IsRegular() {
					t.Errorf("it wrote %s, of type %s", path, entry.Type())
				}
			}
			return err
		})
		if err != nil || written != (failure == nil) {
			t.Errorf("written: %t, with %v, %v", written, failure, err)
		}
	})
}

func FuzzAChecksumIsTheFilesOwn(f *testing.F) {
	sum := strings.Repeat("a1", 32)
	f.Add("runc.amd64", sum+"\n")
	f.Add("runc.amd64", strings.Repeat("b2", 32)+"  runc.arm64\n"+sum+" *out/runc.amd64\r\n")
	f.Fuzz(func(t *testing.T, file, list string) {
		got := checksumOf(file, list)
		if got == "" || got == strings.TrimSpace(list) && len(got) == len(sum) {
			return
		}
		if len(got) != len(sum) || !slices.ContainsFunc(strings.Split(list, "\n"), func(line string) bool {
			rest, found := strings.CutPrefix(strings.TrimSpace(line), got)
			return found && (strings.Contains(rest, file) || file == ".")
		}) {
			t.Errorf("%q gets %q", file, got)
		}
	})
}
