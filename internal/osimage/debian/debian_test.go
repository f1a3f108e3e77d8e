package debian

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheInstallerHasLocalDisksAndNoSAN(t *testing.T) {
	got := neededModules(`kernel/drivers/nvme/host/nvme.ko.xz: kernel/drivers/nvme/host/nvme-core.ko.xz kernel/drivers/nvme/common/nvme-auth.ko.xz
kernel/drivers/nvme/host/nvme-tcp.ko.xz: kernel/drivers/nvme/host/nvme-core.ko.xz
kernel/drivers/scsi/qla2xxx/qla2xxx.ko.xz:
kernel/drivers/net/ethernet/intel/ice/ice.ko.xz: kernel/drivers/gnss/gnss.ko.xz
kernel/drivers/net/ethernet/mellanox/mlxsw/mlxsw_core.ko.xz:
kernel/drivers/gpu/drm/drm.ko.xz:
`)
	for i, file := range got {
		got[i] = strings.TrimSuffix(filepath.Base(file), ".ko.xz")
	}
	if want := []string{"gnss", "ice", "nvme-auth", "nvme-core", "nvme"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	for want, options := range map[string]Options{
		"512 or 4096":          {SectorSize: 1024},
		"leave out --mirror":   {SectorSize: 512, Packages: dir, Mirrors: []string{"http://localhost"}},
		"has no .deb files":    {SectorSize: 512, Packages: t.TempDir()},
		"--mirror must be":     {SectorSize: 512, Mirrors: []string{"--help"}},
		"not a package's name": {SectorSize: 512, Include: []string{"vim less"}},
		"makes none":           {SectorSize: 512, Include: []string{"vim"}, InstallerOnly: true},
	} {
		options.Dir = dir
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}

func TestABuildReplacesOnlyItsOwnFiles(t *testing.T) {
	made, dir := tree(t.TempDir()), tree(t.TempDir())
	for root, files := range map[tree]map[string]string{
		made: {"installer/kernel": "new"},
		dir:  {"installer/kernel": "old", "installer/notes": "mine", DiskFile: "old"},
	} {
		if err := root.writeAll(files); err != nil {
			t.Fatal(err)
		}
	}
	if err := moveFiles(string(made), string(dir)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"installer/kernel": "new", "installer/notes": "mine", DiskFile: "old"} {
		if got, err := os.ReadFile(dir.path(name)); string(got) != want {
			t.Errorf("%s has %q, %v; want %q", name, got, err, want)
		}
	}
}
