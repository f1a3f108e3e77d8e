//go:build linux

package linux

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// KeepAddOns implements hostos.OS. Of each file the last other version stays too, which a pod that has not been replaced yet may restart from.
func (h *Host) KeepAddOns(files []protocol.AddOnFile, fetch func(digest string, to io.Writer) error) error {
	dir := filepath.Join(h.Dir(), "add-ons")
	loaders := filepath.Join(dir, kubeconf.LoaderDir)
	// Pods run as nobody, whatever the agent's umask.
	if err := errors.Join(os.MkdirAll(loaders, 0o755), os.Chmod(loaders, 0o755), link(dir, kubeconf.AddOnDir)); err != nil {
		return err
	}
	durable.RemovePartial(dir)
	for _, file := range files {
		path := filepath.Join(dir, filepath.Base("/"+file.Name))
		if !h.Exists(path) {
			if err := durable.WriteFrom(path, 0o755, func(to io.Writer) error { return fetch(file.Digest, to) }); err != nil {
				return fmt.Errorf("fetching %s: %w", file.Name, err)
			}
		}
		if err := errors.Join(copyLoader(path, loaders), dropOlder(path)); err != nil {
			return err
		}
	}
	return nil
}

// copyLoader serves a position-independent program, which needs the loader though it needs no library.
func copyLoader(path, dir string) error {
	program, notOne := elf.Open(path)
	if notOne != nil {
		return nil //nolint:nilerr // The Gateway API's definitions are no program.
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(io.LimitReader(segment.Open(), 4096))
		if err != nil {
			return err
		}
		loader := string(bytes.TrimRight(name, "\x00"))
		content, err := os.ReadFile(loader)
		if err != nil {
			return fmt.Errorf("%s needs a loader that the host lacks; add a Release with a static build: %w", filepath.Base(path), err)
		}
		return durable.Write(filepath.Join(dir, filepath.Base(loader)), content, 0o755)
	}
	return nil
}

func dropOlder(path string) error {
	dir, name := filepath.Split(path)
	entries, err := os.ReadDir(dir)
	var others []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != name && strings.HasPrefix(entry.Name(), name[:strings.LastIndex(name, "-")+1]) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range others[min(len(others), 1):] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, old.Name())))
	}
	return err
}
