package release

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
)

const (
	maxChecksumsSize = 1 << 20
	maxFileSize      = 1 << 30
)

// Download fetches the programs of one Kubernetes version from their makers, and checks each against its published
// checksum. It honours the usual proxy variables.
type Download struct {
	Version       string
	Architectures []string
	// Mirror, unless empty, is a URL with the makers' sites below it, as in MIRROR/dl.k8s.io/release/….
	Mirror   string
	Progress io.Writer
}

// To fills dir with a directory for each architecture, as Scan reads it. Only whole, verified programs appear there.
func (d Download) To(ctx context.Context, dir string) error {
	if why := api.UnsupportedKubernetes(d.Version); why != "" {
		return fmt.Errorf("%s is not downloaded: %s", d.Version, why)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var printing sync.Mutex
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(parallelTransfers)
	for _, architecture := range d.Architectures {
		for _, source := range sources(api.KubernetesOf(d.Version), architecture) {
			downloads.Go(func() error {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				printing.Lock()
				fmt.Fprintln(d.Progress, "Downloading", d.url(source.location))
				printing.Unlock()
				err := d.fetch(ctx, source, dir, architecture)
				if source.optional && d.Mirror != "" && errors.Is(err, errNotFound) {
					printing.Lock()
					defer printing.Unlock()
					fmt.Fprintf(d.Progress, "The Release goes without %s: the mirror lacks that, or %s\n", path.Base(source.location), d.url(source.checksums))
					return nil
				}
				return err
			})
		}
	}
	return downloads.Wait()
}

func (d Download) url(location string) string {
	return cmp.Or(strings.TrimSuffix(d.Mirror, "/"), "https:/") + "/" + location
}

func (d Download) fetch(ctx context.Context, source source, dir, architecture string) error {
	var want string
	err := get(ctx, d.url(source.checksums), func(body io.Reader) error {
		list, err := io.ReadAll(io.LimitReader(body, maxChecksumsSize))
		if want = checksumOf(path.Base(source.location), string(list)); strings.HasPrefix(source.checksums, githubAPI) {
			want = digestOfAsset(path.Base(source.location), list)
		}
		return err
	})
	if err != nil {
		return err
	}
	if want == "" {
		return fmt.Errorf("%s holds no SHA-256 for %s. Check the mirror or the proxy", d.url(source.checksums), path.Base(source.location))
	}
	partial, err := os.CreateTemp(dir, ".download-*")
	if err != nil {
		return err
	}
	defer func() { _, _ = partial.Close(), os.Remove(partial.Name()) }()
	var size int64
	err = get(ctx, d.url(source.location), func(body io.Reader) (err error) {
		hash := sha256.New()
		if size, err = io.Copy(io.MultiWriter(io.NewOffsetWriter(partial, 0), hash), io.LimitReader(body, maxFileSize)); err != nil {
			return err
		}
		if got := fmt.Sprintf("%x", hash.Sum(nil)); !strings.EqualFold(got, want) {
			return fmt.Errorf("its SHA-256 is %s, and should be %s", got, want)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := source.unpack(io.NewSectionReader(partial, 0, size), filepath.Join(dir, architecture)); err != nil {
		return fmt.Errorf("unpacking %s: %w", d.url(source.location), err)
	}
	return nil
}

// checksumOf reads a bare checksum, or the lines of sha256sum, which may sit inside a signed message.
func checksumOf(file, list string) string {
	for line := range strings.Lines(list) {
		fields := strings.Fields(line)
		if len(fields) == 0 || len(fields[0]) != 2*sha256.Size {
			continue
		}
		if strings.TrimSpace(list) == fields[0] || len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == file {
			return fields[0]
		}
	}
	return ""
}

// digestOfAsset reads GitHub's record of a release.
func digestOfAsset(file string, record []byte) string {
	var release struct {
		Assets []struct{ Name, Digest string }
	}
	_ = json.Unmarshal(record, &release)
	for _, asset := range release.Assets {
		if sum, found := strings.CutPrefix(asset.Digest, "sha256:"); found && asset.Name == file {
			return sum
		}
	}
	return ""
}

func (s source) unpack(content io.Reader, dir string) error {
	if s.program != "" {
		return writeProgram(filepath.Join(dir, s.program), content)
	}
	plain, err := gzip.NewReader(content)
	if err != nil {
		return err
	}
	for archive, found := tar.NewReader(plain), false; ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && found {
			return nil
		} else if errors.Is(err, io.EOF) {
			return errors.New("it holds none of the programs that it should")
		} else if err != nil {
			return err
		}
		if name := s.members(path.Base(header.Name)); name != "" && header.Typeflag == tar.TypeReg {
			if header.Size > maxFileSize {
				return fmt.Errorf("%s is larger than 1 GiB", name)
			}
			if err := writeProgram(filepath.Join(dir, name), archive); err != nil {
				return err
			}
			found = true
		}
	}
}

func writeProgram(path string, content io.Reader) error {
	return durable.WriteFrom(path, 0o755, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
