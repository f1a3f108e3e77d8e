package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/muster/muster/internal/manifest"
)

// readManifests reads all that -f names, in kubectl's ways: files, directories, patterns, URLs and standard input.
// kubectl's own reader takes the last of two equal keys, and acts on one document before it has seen the next.
func readManifests(cmd *cobra.Command, env *environment) ([]manifest.Document, error) {
	recursive, _ := cmd.Flags().GetBool("recursive")
	var (
		all    []manifest.Document
		faults []error
	)
	add := func(documents []manifest.Document, err error) {
		all, faults = append(all, documents...), append(faults, err)
	}
	for _, name := range filenames(cmd).GetSlice() {
		switch {
		case name == "-":
			add(manifest.Read("standard input", env.In))
		case strings.HasPrefix(name, "http://"), strings.HasPrefix(name, "https://"):
			add(fetchManifest(cmd.Context(), name))
		default:
			paths, err := manifestPaths(name, recursive)
			add(nil, err)
			for _, path := range paths {
				add(openManifest(path))
			}
		}
	}
	return all, errors.Join(faults...)
}

func filenames(cmd *cobra.Command) pflag.SliceValue {
	return cmd.Flags().Lookup("filename").Value.(pflag.SliceValue)
}

func manifestPaths(name string, recursive bool) (paths []string, err error) {
	roots := []string{name}
	if _, err := os.Stat(name); err != nil {
		if roots, _ = filepath.Glob(name); len(roots) == 0 {
			return nil, err
		}
	}
	for _, root := range roots {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			paths = append(paths, root)
			continue
		}
		before := len(paths)
		err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return fmt.Errorf("%s: %w", root, err)
			case entry.IsDir() && path != "." && !recursive:
				return fs.SkipDir
			case !entry.IsDir() && slices.Contains(resource.FileExtensions, filepath.Ext(path)):
				paths = append(paths, filepath.Join(root, path))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(paths) == before && len(roots) == 1 {
			return nil, fmt.Errorf("%s holds no file that ends in %s; -R also reads the directories in it", root, strings.Join(resource.FileExtensions, ", "))
		}
	}
	return paths, nil
}

func openManifest(path string) ([]manifest.Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return manifest.Read(path, file)
}

func fetchManifest(ctx context.Context, url string) ([]manifest.Document, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	return manifest.Read(request.URL.Redacted(), response.Body)
}

// standIn is a file that a command of kubectl's reads in place of its input. It has only the objects' names, which is all
// that get, describe, wait and delete need.
type standIn struct {
	dir, path string
	// input is what the user named.
	input string
}

// newStandIn reads what -f names, and points -f at the stand-in. The caller removes its directory.
func newStandIn(cmd *cobra.Command, env *environment) (standIn, error) {
	documents, err := readManifests(cmd, env)
	if err != nil {
		return standIn{}, err
	}
	if cmd.Name() == "delete" {
		slices.SortStableFunc(documents, func(a, b manifest.Document) int { return deletionOrder[a.Kind] - deletionOrder[b.Kind] })
	}
	var content bytes.Buffer
	for _, document := range documents {
		if err := json.NewEncoder(&content).Encode(document.Identity); err != nil {
			return standIn{}, err
		}
	}
	given := filenames(cmd).GetSlice()
	s := standIn{input: strings.Join(given, ", ")}
	if s.dir, err = os.MkdirTemp("", "muster-"); err != nil {
		return s, err
	}
	s.path = filepath.Join(s.dir, "input.json")
	// get prints a List for a directory, and a bare object for a file that has only one.
	named := s.dir
	if info, err := os.Stat(s.input); err == nil && !info.IsDir() {
		named = s.path
	}
	return s, errors.Join(os.WriteFile(s.path, content.Bytes(), 0o600), filenames(cmd).Replace([]string{named}))
}

// deletionOrder puts what cannot be deleted while it is in use after its users, wherever the input has it.
var deletionOrder = map[string]int{"ClusterTemplate": 1, "Secret": 2, "Namespace": 3}
