package offsite

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	filesDir     = "files"
	digestPrefix = "sha256:"
	// callTimeout bounds a listing or a removal.
	callTimeout = 5 * time.Minute
)

// contents is the first line of a backup's object, before the backup's own file. Pruning reads no further.
type contents struct {
	Files []string `json:"files"`
}

// FilesOf returns, by digest, the files that records name, each with its owner in words.
func FilesOf(view store.View) map[string]string {
	files := map[string]string{}
	for snapshot := range record.Snapshots.All(view) {
		if api.IsDigest(snapshot.Status.Digest) {
			files[snapshot.Status.Digest] = "Snapshot " + store.KeyOf(snapshot)
		}
	}
	for release := range record.Releases.All(view) {
		for _, file := range release.Spec.Files {
			files[file.Digest] = "Release " + release.Name
		}
	}
	for image := range record.Images.All(view) {
		for digest := range image.Files() {
			files[digest] = "Image " + image.Name
		}
	}
	return files
}

func backupName(entry backup.Entry) string { return path.Join(entry.Series.String(), entry.Name()) }

func fileName(series backup.Series, digest string) string {
	return path.Join(series.String(), filesDir, strings.TrimPrefix(digest, digestPrefix))
}

func (d *Destination) list(ctx context.Context, dir string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return d.place.list(ctx, dir)
}

func (d *Destination) objects(ctx context.Context, dir string) (objects []string, err error) {
	names, err := d.list(ctx, dir)
	for _, name := range names {
		if object, ok := strings.CutSuffix(name, suffix); ok {
			objects = append(objects, object)
		}
	}
	return objects, err
}

func (d *Destination) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return d.place.remove(ctx, name+suffix)
}

// Backups returns those of every site and epoch.
func (d *Destination) Backups(ctx context.Context) (backup.Entries, error) {
	dirs, err := d.list(ctx, "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, dir := range dirs {
		if backup.IsSeries(dir) {
			found, err := d.objects(ctx, dir)
			if err != nil {
				return nil, err
			}
			names = append(names, found...)
		}
	}
	return backup.ParseEntries(names...), nil
}

func (d *Destination) BackupsOf(ctx context.Context, series backup.Series) (backup.Entries, error) {
	names, err := d.objects(ctx, series.String())
	return backup.ParseEntries(names...), err
}

func (d *Destination) DigestsOf(ctx context.Context, series backup.Series) (map[string]bool, error) {
	names, err := d.objects(ctx, path.Join(series.String(), filesDir))
	digests := map[string]bool{}
	for _, name := range names {
		if api.IsDigest(digestPrefix + name) {
			digests[digestPrefix+name] = true
		}
	}
	return digests, err
}

func (d *Destination) sendBackup(ctx context.Context, entry backup.Entry, file []byte, digests []string) error {
	line, err := json.Marshal(contents{Files: digests})
	if err != nil {
		return err
	}
	return d.send(ctx, backupName(entry), io.MultiReader(bytes.NewReader(append(line, '\n')), bytes.NewReader(file)))
}

// Named returns the digests of the files that a backup names. It reads only the start of the object.
func (d *Destination) Named(ctx context.Context, entry backup.Entry) ([]string, error) {
	var first contents
	err := d.receive(ctx, backupName(entry), func(plain io.Reader) error { return json.NewDecoder(plain).Decode(&first) })
	return first.Files, err
}

// Fetch returns a backup, as backup.Read does.
func (d *Destination) Fetch(ctx context.Context, entry backup.Entry) (saved *backup.Backup, err error) {
	err = d.receive(ctx, backupName(entry), func(plain io.Reader) error {
		rest := bufio.NewReader(plain)
		if _, err := rest.ReadBytes('\n'); err != nil {
			return err
		}
		saved, err = backup.Read(rest)
		return err
	})
	return saved, err
}

// FetchFile puts one of a series' files into a directory. It fails with fs.ErrNotExist or ErrDamaged if trying again would not help.
// keys are atrest.KeysToWrite.
func (d *Destination) FetchFile(ctx context.Context, series backup.Series, digest string, into blob.Dir, keys keyring.Ring) error {
	return d.receive(ctx, fileName(series, digest), func(plain io.Reader) error { return atrest.Put(into, digest, keys, plain) })
}

// sendFile fails with blob.ErrMismatch if the file has rotted on the manager's disk.
func (d *Destination) sendFile(ctx context.Context, series backup.Series, digest string, from blob.Dir, keys keyring.Ring) error {
	file, err := atrest.Open(from, digest, keys)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotHere, err)
	}
	defer file.Close()
	return d.send(ctx, fileName(series, digest), blob.Verified(file, digest))
}

// isUnderEarlierKey reads only the start of one of a series' files.
func (d *Destination) isUnderEarlierKey(ctx context.Context, series backup.Series, digest string) (bool, error) {
	newest := &Destination{place: d.place, key: d.key.Newest()}
	err := newest.receive(ctx, fileName(series, digest), func(io.Reader) error { return nil })
	if isUnreadable(err) {
		return true, nil
	}
	return false, err
}

// resend encrypts one of a series' files again from the destination's own copy, which it replaces only once all of it has been read.
func (d *Destination) resend(ctx context.Context, series backup.Series, digest string) error {
	name := fileName(series, digest)
	return d.receive(ctx, name, func(plain io.Reader) error { return d.send(ctx, name, blob.Verified(plain, digest)) })
}

// isUnreadable reports whether trying again would not get an object.
func isUnreadable(err error) bool {
	_, otherKey := errors.AsType[backup.WrongKeyError](err)
	return otherKey || errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrNotExist)
}

var errNotHere = errors.New("the manager lacks the file")
