package osimage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/osimage/debian"
)

// scanInstaller takes the installer's directory, or the one that `image build` has put that in. It notes each file's path by digest.
func scanInstaller(dir string, paths map[string]string) (files []api.InstallerFile, err error) {
	if info, err := os.Stat(filepath.Join(dir, debian.InstallerDir)); err == nil && info.IsDir() {
		dir = filepath.Join(dir, debian.InstallerDir)
	}
	for _, name := range api.InstallerFileNames() {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && name != api.InstallerKernel && name != api.InstallerInitramfs:
			continue
		case err != nil:
			return nil, fmt.Errorf("the installer lacks its %s: %w; `muster image build` makes the installer's files", name, err)
		case !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > api.MaxInstallerFile:
			return nil, fmt.Errorf("%s must be a file that is not empty, of at most 1 GiB; `muster image build` makes the installer's files", path)
		}
		file := api.InstallerFile{Name: name}
		if file.Digest, file.Size, err = blob.Measure(path); err != nil {
			return nil, err
		}
		files, paths[file.Digest] = append(files, file), path
	}
	return files, nil
}
