// Package imagearchive writes one-layer container images for `ctr images import`. The same input gives the same bytes.
package imagearchive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
)

// Entry is a file, a directory or a link in an image.
type Entry struct {
	tar.Header
	Content []byte
}

// File returns an entry for a regular file.
func File(path string, mode int64, content []byte) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode, Size: int64(len(content))}, Content: content}
}

// Image is an image for Linux.
type Image struct {
	Name string
	// Architecture is this machine's by default.
	Architecture string
	Config       Config
	Entries      []Entry
}

// Config is how an image's containers run by default.
type Config struct {
	User       string   `json:",omitempty"`
	Env        []string `json:",omitempty"`
	Entrypoint []string `json:",omitempty"`
	Cmd        []string `json:",omitempty"`
}

// Archive returns the image in the format of `docker save`.
func (i Image) Archive() ([]byte, error) {
	layer, err := pack(i.Entries...)
	if err != nil {
		return nil, err
	}
	type rootFS struct {
		Type   string   `json:"type"`
		Layers []string `json:"diff_ids"`
	}
	config, err := json.Marshal(struct {
		Architecture string `json:"architecture"`
		OS           string `json:"os"`
		Config       Config `json:"config"`
		RootFS       rootFS `json:"rootfs"`
	}{cmp.Or(i.Architecture, runtime.GOARCH), "linux", i.Config, rootFS{"layers", []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}}})
	if err != nil {
		return nil, err
	}
	manifest, err := json.Marshal([]struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", []string{i.Name}, []string{"layer.tar"}}})
	if err != nil {
		return nil, err
	}
	return pack(File("layer.tar", 0o644, layer), File("config.json", 0o644, config), File("manifest.json", 0o644, manifest))
}

func pack(entries ...Entry) ([]byte, error) {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, entry := range entries {
		if err := writer.WriteHeader(&entry.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.Content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return out.Bytes(), err
}
