package release

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
)

var (
	architectures   = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}
	runtimePrograms = []string{"containerd", "containerd-shim-runc-v2", "ctr", "runc"}
)

// Scan finds a Release's programs in dir and in its subdirectories bin, runtime, add-ons, amd64 and arm64. CNI plugins are in a
// directory cni beside the others. Any other file is ignored.
func Scan(dir string) ([]File, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("reading the release's files: %w", err)
	}
	var files []File
	var faults []error
	definitions := ""
	for _, below := range []string{".", "bin", "runtime", "add-ons", "amd64", "arm64"} {
		if info, err := os.Stat(filepath.Join(dir, below, api.FileGatewayAPI)); err == nil && info.Mode().IsRegular() {
			definitions = cmp.Or(definitions, filepath.Join(dir, below, api.FileGatewayAPI))
		}
		for _, name := range programsIn(filepath.Join(dir, below)) {
			file, err := Describe(name, filepath.Join(dir, below, name))
			if err == nil {
				file.Architecture, err = architectureOf(file.Path)
			}
			if err == nil && new(api.ProgramVersions).ByFile()[name] != nil {
				file.Version = builtVersion(file.Path)
			}
			twin := slices.IndexFunc(files, func(other File) bool { return compare(other, file) == 0 })
			switch {
			case err != nil:
				faults = append(faults, err)
			case twin < 0:
				files = append(files, file)
			case files[twin].Digest != file.Digest:
				faults = append(faults, fmt.Errorf("%s and %s are both %s for %s, but differ; remove one", files[twin].Path, file.Path, name, file.Architecture))
			}
		}
	}
	// These are the same for every architecture that has Traefik.
	for _, program := range files {
		if program.Name == api.FileTraefik && definitions != "" {
			file, err := Describe(api.FileGatewayAPI, definitions)
			file.Architecture = program.Architecture
			files, faults = append(files, file), append(faults, err)
		}
	}
	slices.SortFunc(files, compare)
	return files, errors.Join(append(faults, missing(dir, files)...)...)
}

// Describe measures one file. It leaves the architecture to the caller.
func Describe(name, path string) (File, error) {
	digest, size, err := blob.Measure(path)
	return File{Path: path, ReleaseFile: api.ReleaseFile{Name: name, Digest: digest, Size: size}}, err
}

func compare(a, b File) int {
	return cmp.Or(strings.Compare(a.Architecture, b.Architecture), strings.Compare(a.Name, b.Name))
}

func programsIn(dir string) []string {
	names := slices.Concat(api.RequiredPrograms(), runtimePrograms, []string{api.FileMetricsServer, api.FileTraefik})
	plugins, _ := os.ReadDir(filepath.Join(dir, "cni"))
	for _, plugin := range plugins {
		if isPlugin(plugin.Name()) {
			names = append(names, "cni/"+plugin.Name())
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err != nil || !info.Mode().IsRegular()
	})
}

// isPlugin tells the programs of the CNI archive from its LICENSE and README.md.
func isPlugin(name string) bool {
	return name == strings.ToLower(name) && !strings.ContainsAny(name, "./")
}

func architectureOf(path string) (string, error) {
	program, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s is not a whole Linux program (%w); fetch it again", path, err)
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Filesz == 0 {
			continue
		}
		if _, err := segment.ReadAt(make([]byte, 1), int64(segment.Filesz-1)); err != nil {
			return "", fmt.Errorf("%s is cut short; fetch it again", path)
		}
	}
	if architectures[program.Machine] == "" {
		return "", fmt.Errorf("%s is for %s; Muster runs on amd64 and arm64", path, program.Machine)
	}
	return architectures[program.Machine], nil
}

func missing(dir string, files []File) (faults []error) {
	if len(files) == 0 {
		return []error{fmt.Errorf("%s holds no release; it needs %s", dir, strings.Join(api.RequiredPrograms(), ", "))}
	}
	for _, architecture := range []string{"amd64", "arm64"} {
		lacking, present := api.RequiredPrograms(), false
		for _, file := range files {
			if file.Architecture == architecture {
				lacking, present = slices.DeleteFunc(lacking, func(name string) bool { return name == file.Name }), true
			}
		}
		if present && len(lacking) > 0 {
			faults = append(faults, fmt.Errorf("%s lacks %s for %s; add them there", dir, strings.Join(lacking, ", "), architecture))
		}
	}
	return faults
}
