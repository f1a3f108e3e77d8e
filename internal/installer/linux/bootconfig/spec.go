package bootconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

func systemdBootDefault(partitions []fs.FS) (Entry, error) {
	if len(find(partitions, "EFI/Linux/*.efi")) > 0 {
		return Entry{}, errors.New("the system has a unified kernel image")
	}
	var wanted string
	for _, config := range find(partitions, "loader/loader.conf") {
		keys, err := readKeys(config)
		if err != nil {
			return Entry{}, err
		}
		wanted = strings.Join(keys["default"], " ")
	}
	return specDefault(partitions, wanted, func(words []string) ([]string, error) { return words, nil })
}

// specDefault reads the Boot Loader Specification's entry that matches a pattern, or else the only one that is not for rescue.
func specDefault(partitions []fs.FS, pattern string, expand func([]string) ([]string, error)) (Entry, error) {
	all := find(partitions, "boot/loader/entries/*.conf", "loader/entries/*.conf")
	if len(all) == 0 {
		return Entry{}, errors.New("the system has no entry in a grub.cfg or in loader/entries")
	}
	files := slices.DeleteFunc(slices.Clone(all), func(f file) bool {
		matches, _ := path.Match(strings.TrimSuffix(pattern, ".conf")+".conf", path.Base(f.name))
		return !matches
	})
	if len(files) == 0 {
		files = slices.DeleteFunc(all, func(f file) bool { return strings.Contains(f.name, "rescue") })
	}
	if len(files) != 1 {
		return Entry{}, fmt.Errorf("%d of the files in loader/entries may be the default", len(files))
	}
	keys, err := readKeys(files[0])
	if err != nil {
		return Entry{}, err
	}
	for _, key := range []string{"linux", "initrd", "options"} {
		if keys[key], err = expand(keys[key]); err != nil {
			return Entry{}, fmt.Errorf("%s: %w", files[0].name, err)
		}
	}
	if len(keys["linux"]) != 1 || len(keys["options"]) == 0 || len(keys["devicetree"]) > 0 {
		return Entry{}, fmt.Errorf("%s is not just a kernel with its options and initrd", files[0].name)
	}
	return Entry{Kernel: keys["linux"][0], Initrds: keys["initrd"], CommandLine: strings.Join(keys["options"], " ")}, nil
}

// readKeys returns the words after each key. A key may be repeated.
func readKeys(f file) (map[string][]string, error) {
	text, err := f.read()
	keys := map[string][]string{}
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			keys[words[0]] = append(keys[words[0]], words[1:]...)
		}
	}
	return keys, err
}
