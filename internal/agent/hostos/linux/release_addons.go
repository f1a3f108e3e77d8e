//go:build linux

package linux

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
		if err := errors.Join(copyLoader(path, loaders), h.dropOlder(path)); err != nil {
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

// dropOlder removes the versions of a file other than this one and the one that was in use before it. A note has their order,
// since a file's time tells only when it was first fetched, by a clock that may have been wrong.
func (h *Host) dropOlder(path string) error {
	dir, name := filepath.Split(path)
	prefix := name[:strings.LastIndex(name, "-")+1]
	note := filepath.Join(h.Dir(), "add-on-versions", prefix+"used")
	current, previous, _ := strings.Cut(string(h.Read(note)), "\n")
	if current != name {
		previous = current
	}
	if err := durable.Write(note, []byte(name+"\n"+previous), 0o600); err != nil || previous == "" {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if other := entry.Name(); other != name && other != previous && strings.HasPrefix(other, prefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, other)))
		}
	}
	return err
}
