// Package bootconfig finds what a system's boot loader would start by default. It refuses whatever it cannot be sure of,
// since the firmware can always boot the system instead.
package bootconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// largestFile bounds a configuration file.
const largestFile = 1 << 20

// Entry is a kernel with what it is started with.
type Entry struct {
	// Partition has Kernel and Initrds.
	Partition   fs.FS
	Kernel      string
	Initrds     []string
	CommandLine string
}

// Default reads grub.cfg, or else the entries of the Boot Loader Specification, from the partitions of a system's disk.
func Default(partitions []fs.FS) (Entry, error) {
	var entries []Entry
	for _, config := range find(partitions, "boot/grub*/grub.cfg", "grub*/grub.cfg", "EFI/*/grub.cfg") {
		entry, err := grubDefault(config, partitions)
		if err != nil {
			return Entry{}, fmt.Errorf("%s: %w", config.name, err)
		}
		// A grub.cfg without entries only leads to another.
		if entry.Kernel != "" {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		entry, err := systemdBootDefault(partitions)
		if err != nil {
			return Entry{}, err
		}
		entries = append(entries, entry)
	}
	entry := entries[0]
	for _, other := range entries[1:] {
		if other.Kernel != entry.Kernel || other.CommandLine != entry.CommandLine || !slices.Equal(other.Initrds, entry.Initrds) {
			return Entry{}, errors.New("the system has several grub.cfg, whose default entries differ")
		}
	}
	return locate(entry, partitions)
}

// locate finds the one partition that has an entry's files.
func locate(entry Entry, partitions []fs.FS) (Entry, error) {
	relative := func(name string) string { return path.Clean("/" + name)[1:] }
	entry.Kernel = relative(entry.Kernel)
	for i, name := range entry.Initrds {
		entry.Initrds[i] = relative(name)
	}
	files := append([]string{entry.Kernel}, entry.Initrds...)
	holders := slices.DeleteFunc(slices.Clone(partitions), func(partition fs.FS) bool {
		return slices.ContainsFunc(files, func(name string) bool { return !(file{partition, name}).isRegular() })
	})
	if len(holders) != 1 {
		return Entry{}, fmt.Errorf("%d partitions have %s, and not one", len(holders), strings.Join(files, " and "))
	}
	entry.Partition = holders[0]
	return entry, nil
}

type file struct {
	partition fs.FS
	name      string
}

func find(partitions []fs.FS, patterns ...string) (files []file) {
	for _, partition := range partitions {
		for _, pattern := range patterns {
			names, _ := fs.Glob(partition, pattern)
			for _, name := range names {
				if found := (file{partition, name}); found.isRegular() {
					files = append(files, found)
				}
			}
		}
	}
	return files
}

func (f file) isRegular() bool {
	info, err := fs.Stat(f.partition, f.name)
	return err == nil && info.Mode().IsRegular()
}

func (f file) read() (string, error) {
	opened, err := f.partition.Open(f.name)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, largestFile+1))
	if len(content) > largestFile {
		return "", fmt.Errorf("%s is larger than 1 MiB", f.name)
	}
	return strings.ReplaceAll(string(content), "\r", ""), err
}
