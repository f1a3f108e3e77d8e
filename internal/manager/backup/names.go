package backup

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// extrasKept is how many backups are kept besides the scheduled ones.
const extrasKept = 8

// Series is the backups of one site in one epoch. A store prunes only its own series,
// so no restore, rehearsal or newly founded site removes what another left.
type Series struct {
	// Site comes from the site's first CA.
	Site string
	// Epoch also tells two restores of one backup apart.
	Epoch string
}

// SeriesOf returns the series that a store's backups belong to.
func SeriesOf(view store.View) Series {
	series := Series{Epoch: "e0"}
	if site := record.Sites.Get(view, record.SiteName); site != nil {
		series.Site = fmt.Sprintf("%.6x", sha256.Sum256([]byte(site.FirstAuthority())))
	}
	if restore := record.Restores.Get(view, record.SiteName); restore != nil {
		series.Epoch = fmt.Sprintf("e%d.%.4x", restore.Epoch, sha256.Sum256(fmt.Append(nil, restore.UID, restore.CreationTimestamp.Unix())))
	}
	return series
}

func (s Series) String() string { return s.Site + "-" + s.Epoch }

// Entry is what the name of an automatic backup says.
type Entry struct {
	Taken     time.Time
	Scheduled bool
	Revision  uint64
	Series    Series
}

const (
	timeLayout = "20060102T150405Z"
	seriesForm = `([0-9a-f]{12})-(e\d{1,9}(?:\.[0-9a-f]{8})?)`
)

var (
	seriesName = regexp.MustCompile(`^` + seriesForm + `$`)
	entryName  = regexp.MustCompile(`^(\d{8}T\d{6}Z)-(scheduled|extra)-r([1-9]\d{0,19})-` + seriesForm + `\.backup$`)
)

// IsSeries reports whether a name is that of a Series.
func IsSeries(name string) bool { return seriesName.MatchString(name) }

// Cause is "scheduled" or "extra".
func (e Entry) Cause() string {
	if e.Scheduled {
		return "scheduled"
	}
	return "extra"
}

// Name is the file's.
func (e Entry) Name() string {
	return fmt.Sprintf("%s-%s-r%d-%s.backup", e.Taken.UTC().Format(timeLayout), e.Cause(), e.Revision, e.Series)
}

// Entries are backups, oldest first.
type Entries []Entry

// ParseEntries passes over every name that Muster did not give.
func ParseEntries(names ...string) (entries Entries) {
	for _, name := range names {
		parts := entryName.FindStringSubmatch(name)
		if parts == nil {
			continue
		}
		taken, badTime := time.Parse(timeLayout, parts[1])
		revision, badRevision := strconv.ParseUint(parts[3], 10, 64)
		if badTime == nil && badRevision == nil {
			entries = append(entries, Entry{Taken: taken, Scheduled: parts[2] == "scheduled", Revision: revision, Series: Series{Site: parts[4], Epoch: parts[5]}})
		}
	}
	entries.Sort()
	return entries
}

// Sort puts the entries in order.
func (all Entries) Sort() {
	slices.SortFunc(all, func(a, b Entry) int { return cmp.Or(a.Taken.Compare(b.Taken), cmp.Compare(a.Revision, b.Revision)) })
}

// Of returns the entries of one series. Those dated in the future, by a clock that was wrong, are left out:
// they must neither put off the next backup nor push out the true newest.
func (all Entries) Of(series Series, now time.Time) Entries {
	return slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.Series != series || e.Taken.After(now) })
}

// Scheduled leaves out the extra ones.
func (all Entries) Scheduled() Entries {
	return slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return !e.Scheduled })
}

// Newest returns the zero Entry if there is none.
func (all Entries) Newest() Entry {
	if len(all) == 0 {
		return Entry{}
	}
	return all[len(all)-1]
}

// Covers reports whether there is a scheduled backup from the interval that a time falls in. Intervals are
// counted on the clock, so all managers agree on them, and neither a restart nor a new leader adds a backup to one.
func (all Entries) Covers(at time.Time, every time.Duration) bool {
	return !all.Scheduled().Newest().Taken.Before(at.Truncate(every).Truncate(time.Second))
}

// Surplus returns the entries of one series that are no longer kept. Extra ones are counted apart, and go when they are
// older than every scheduled one that stays.
func (all Entries) Surplus(keep int) (surplus Entries) {
	scheduled, extras := 0, 0
	for _, entry := range slices.Backward(all) {
		if scheduled >= keep || !entry.Scheduled && extras >= extrasKept {
			surplus = append(surplus, entry)
		} else if entry.Scheduled {
			scheduled++
		} else {
			extras++
		}
	}
	return surplus
}
