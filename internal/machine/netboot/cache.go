package netboot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	keepUnused = 24 * time.Hour
	buildTime  = 10 * time.Minute
)

// cacheEntry matches all that a cache writes, and nothing else is ever removed.
var cacheEntry = regexp.MustCompile(`^([0-9a-f]{64}\.(iso|cpio\.zst)|partial-\d+)$`)

// cache keeps files that are named for what they are made from. A file's time is that of its last use.
type cache struct {
	dir    string
	builds singleflight.Group
}

// builder fills a file. It may use the directory scratch.
type builder func(ctx context.Context, to *os.File, scratch string) error

func openCache(dir string) (*cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the cache of boot files: %w", err)
	}
	c := &cache{dir: dir}
	c.prune(0)
	return c, nil
}

// open builds a missing file once, however many ask. That goes on if they give up, since they will ask again.
func (c *cache) open(ctx context.Context, name string, build builder) (*os.File, error) {
	path := filepath.Join(c.dir, name)
	if file, err := os.Open(path); !errors.Is(err, fs.ErrNotExist) {
		_ = os.Chtimes(path, time.Time{}, time.Now())
		return file, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-c.builds.DoChan(name, func() (any, error) { return nil, c.build(context.WithoutCancel(ctx), path, build) }):
		if result.Err != nil {
			return nil, fmt.Errorf("making %s: %w", path, result.Err)
		}
		return os.Open(path)
	}
}

func (c *cache) build(ctx context.Context, path string, build builder) (err error) {
	// DoChan would end the process for a panic.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, buildTime)
	defer cancel()
	scratch, err := os.MkdirTemp(c.dir, "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	file, err := os.Create(filepath.Join(scratch, "result"))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := build(ctx, file, scratch); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (c *cache) keepPruned(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(context.Context) { c.prune(keepUnused) }, time.Hour)
	return nil
}

// prune leaves what it cannot remove to the next time.
func (c *cache) prune(keepPartial time.Duration) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		keep := keepUnused
		if entry.IsDir() {
			keep = keepPartial
		}
		if info, err := entry.Info(); err == nil && cacheEntry.MatchString(entry.Name()) && time.Since(info.ModTime()) >= keep {
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name()))
		}
	}
}
