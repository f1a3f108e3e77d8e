package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// backupSource is a place with many backups: a destination, or a manager's own directory of them.
type backupSource struct {
	name, endpoint, region, caFile string
	list                           bool

	// where is as the user wrote it. remote is nil for a manager's directory.
	where   string
	remote  *offsite.Destination
	entries backup.Entries
}

func (s *backupSource) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.name, "backup", "", "the name of the backup to take from PLACE (default: the newest)")
	flags.BoolVar(&s.list, "list", false, "list the backups at PLACE, and restore nothing")
	flags.StringVar(&s.endpoint, "s3-endpoint", "", "the URL of the S3 server (default: Amazon's)")
	flags.StringVar(&s.region, "s3-region", "", "the bucket's region (default: the server is asked)")
	flags.StringVar(&s.caFile, "s3-ca", "", "a PEM file of the CAs to trust for the S3 server (default: the system's)")
}

func isPlace(where string) bool {
	info, err := os.Stat(where)
	return strings.Contains(where, "://") || err == nil && info.IsDir()
}

// open lists the backups, of which there is then at least one. Only reading one takes the key.
func (s *backupSource) open(ctx context.Context, where string, key []byte) (err error) {
	spec := api.SiteBackup{To: where, Endpoint: s.endpoint, Region: s.region}
	if s.where = where; !strings.Contains(where, "://") {
		if s.entries, err = backup.Dir(where).List(); err != nil || len(s.entries) > 0 {
			return err
		}
		absolute, err := filepath.Abs(where)
		if err != nil {
			return err
		}
		spec.To = "file://" + absolute
	}
	if faults := spec.ValidateDestination(field.NewPath("spec", "backup")); len(faults) > 0 {
		return usagef("that is no place of backups, as the SiteConfig would have it: %v", faults.ToAggregate())
	}
	var login offsite.Login
	if spec.Directory() == "" {
		if login, err = offsite.LoginFrom(os.Getenv); err != nil {
			return usagef("%v in the environment", err)
		}
		if s.caFile != "" {
			if login.Authority, err = os.ReadFile(s.caFile); err != nil {
				return fmt.Errorf("--s3-ca: %w", err)
			}
		}
	}
	if s.remote, err = offsite.Open(spec, login, key); err == nil {
		s.entries, err = s.remote.Backups(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	if len(s.entries) == 0 {
		return fmt.Errorf("%s holds no backup of a site; give spec.backup.to as it was, or the directory %s of a manager", where, backup.DirName)
	}
	return nil
}

func (s *backupSource) print(to io.Writer) error {
	return printRows(to, "", []string{"TAKEN", "CAUSE", "SITE", "EPOCH", "NAME"}, s.entries, func(e backup.Entry) []string {
		return []string{e.Taken.Format(time.RFC3339), e.Cause(), e.Series.Site, e.Series.Epoch, e.Name()}
	})
}

// choose never falls back on an older backup by itself, nor guesses between sites.
func (s *backupSource) choose(ctx context.Context, env *environment, key []byte) (chosen backup.Entry, saved *backup.Backup, err error) {
	newest, latest := map[string]backup.Entry{}, map[backup.Series]uint64{}
	for _, entry := range s.entries {
		latest[entry.Series] = max(latest[entry.Series], entry.Revision)
	}
	for _, entry := range s.entries {
		// A clock that was wrong can date a backup after those that have more of the same history.
		isLast := latest[entry.Series] == entry.Revision
		if s.name == "" && isLast || entry.Name() == strings.TrimSuffix(s.name, ".age") {
			newest[entry.Series.Site] = entry
		}
	}
	if len(newest) == 0 {
		return chosen, nil, fmt.Errorf("%s has no backup %q; --list shows those that it has", s.where, s.name)
	}
	var opened []string
	var otherKey error
	for _, site := range slices.Sorted(maps.Keys(newest)) {
		entry := newest[site]
		read, err := s.read(ctx, env, entry, key)
		if _, wrong := errors.AsType[backup.WrongKeyError](err); wrong {
			otherKey = fmt.Errorf("%s: %w", s.where, err)
			continue
		}
		if err != nil {
			return chosen, nil, fmt.Errorf("%s: backup %s: %w. --list shows the others, and --backup takes one", s.where, entry.Name(), err)
		}
		chosen, saved, opened = entry, read, append(opened, entry.Name())
	}
	switch len(opened) {
	case 0:
		return chosen, nil, otherKey
	case 1:
		return chosen, saved, nil
	}
	return chosen, nil, fmt.Errorf("%s has backups of %d sites with this encryption key; choose with --backup. The newest of each are %s", s.where, len(opened), text.List(opened))
}

func (s *backupSource) read(ctx context.Context, env *environment, entry backup.Entry, key []byte) (*backup.Backup, error) {
	if s.remote != nil {
		return s.remote.Fetch(ctx, entry)
	}
	saved, err := readBackup(env, backup.Dir(s.where).Path(entry))
	if err == nil {
		err = saved.CheckKey(key)
	}
	return saved, err
}

// fetchFiles returns the paths of the files that it added, also when it fails. A file that the destination has lost does not hold up the site.
func (s *backupSource) fetchFiles(ctx context.Context, progress io.Writer, entry backup.Entry, view store.View, into blob.Dir) (added []string, err error) {
	files := offsite.FilesOf(view)
	for i, digest := range slices.Sorted(maps.Keys(files)) {
		if atrest.Verify(into, digest, atrest.KeysOf(view, digest)) == nil {
			continue
		}
		fmt.Fprintf(progress, "fetching file %d of %d, of %s\n", i+1, len(files), files[digest])
		err := s.remote.FetchFile(ctx, entry.Series, digest, into, atrest.KeysToWrite(view, digest))
		// A file that is under a later key than its backup has been sent again since.
		switch _, laterKey := errors.AsType[backup.WrongKeyError](err); {
		case err == nil:
			path, _ := into.Path(digest)
			added = append(added, path, path+atrest.Suffix)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, offsite.ErrDamaged), laterKey:
			fmt.Fprintf(progress, "warning: going on without a file of %s: %v. `muster restore review` will list it\n", files[digest], err)
		default:
			return added, fmt.Errorf("%s: fetching a file of %s: %w. Nothing was restored; run this again", s.where, files[digest], err)
		}
	}
	return added, nil
}
