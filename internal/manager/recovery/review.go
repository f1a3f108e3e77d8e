package recovery

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Routes serves `muster restore review`, `resume` and `accept`.
type Routes struct {
	Store *store.Store
	Files blob.Dir
}

// Register adds the routes.
func (s *Routes) Register(admins route.Mux) {
	const prefix = api.ActionPrefix + "/restore"
	admins.Handle("GET "+prefix, route.JSON(s.review))
	admins.Handle("POST "+prefix+"/resume", route.JSON(s.resume))
	admins.Handle("POST "+prefix+"/namespaces/{namespace}/clusters/{name}", route.JSON(s.acceptCluster))
	admins.Handle("POST "+prefix+"/hosts/{name}", route.JSON(s.acceptHost))
}

func (s *Routes) resume(r *http.Request, none route.None) (api.Review, error) {
	err := s.Store.Update(r.Context(), func(tx *store.Tx) error {
		if !record.Frozen(tx) {
			return nil
		}
		resumed := *record.Restores.Get(tx, record.SiteName)
		resumed.Frozen = false
		return record.Restores.Put(tx, &resumed)
	})
	if err != nil {
		return api.Review{}, err
	}
	return s.review(r, none)
}

func (s *Routes) review(r *http.Request, _ route.None) (api.Review, error) {
	review := api.Review{Differences: []api.Difference{}}
	view, err := s.Store.Sync(r.Context())
	if err != nil || record.Restores.Get(view, record.SiteName) == nil {
		return review, err
	}
	restore := record.Restores.Get(view, record.SiteName)
	review.Epoch, review.Frozen, review.BackupTaken, review.Restored = restore.Epoch, restore.Frozen, restore.BackupTaken, restore.CreationTimestamp
	review.Differences = append(review.Differences, slices.Concat(clusters(view), hosts(view), s.missingFiles(view), oldTokens(view))...)
	return review, nil
}

func clusters(view store.View) (differences []api.Difference) {
	c, uids := compare(view), map[string]bool{}
	for doubt := range record.Doubts.All(view) {
		for _, uid := range doubt.Clusters() {
			uids[uid] = true
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(uids)) {
		var difference api.Difference
		if allocation := record.Allocations.Get(view, uid); allocation == nil || record.ClusterOf(view, allocation) == nil {
			difference = c.unknownCluster(uid)
		} else {
			difference = c.changeOf(record.ClusterOf(view, allocation), allocation).difference()
		}
		if len(difference.Hosts) > 0 {
			differences = append(differences, difference)
		}
	}
	slices.SortStableFunc(differences, func(a, b api.Difference) int { return strings.Compare(a.Name, b.Name) })
	return differences
}

func (c *comparison) unknownCluster(uid string) api.Difference {
	d := api.Difference{Kind: api.UnknownCluster, Next: "It keeps running, and its hosts and addresses go to no other cluster. " +
		"Its keys are not in the store: restore a later backup, or move its work and then run `muster agent wipe` on each host"}
	var ranges []netip.Prefix
	for doubt := range record.DoubtsAbout(c.view, uid) {
		if held := doubt.Holding; held != nil && held.ClusterUID == uid && c.standingOf(doubt) == otherClaim {
			d.Name, d.Hosts, ranges = held.Cluster, append(d.Hosts, doubt.Name), append(ranges, held.Ranges...)
		}
	}
	d.Found = []string{"it runs on " + text.List(d.Hosts)}
	if slices.SortFunc(ranges, netip.Prefix.Compare); len(ranges) > 0 {
		d.Found = append(d.Found, "it uses "+text.List(record.Strings(slices.Compact(ranges))))
	}
	return d
}

func hosts(view store.View) []api.Difference {
	const meanwhile = "Until then no new cluster gets a floating address or a range of its own"
	silent := api.Difference{Kind: api.SilentHosts, Next: "Bring them back. Or vouch that each holds only what the store says with " +
		"`muster restore accept host NAME`, or write it off with `muster host forget NAME`. " + meanwhile}
	unknown := api.Difference{Kind: api.UnknownHosts, Next: "Run `muster host enroll` for them, which erases nothing, so that they can report. " +
		"Or vouch that each holds nothing with `muster restore accept host NAME`. " + meanwhile}
	for _, host := range record.Unheard(view) {
		if record.Doubts.Get(view, host).Stranger {
			unknown.Hosts = append(unknown.Hosts, host)
		} else {
			silent.Hosts = append(silent.Hosts, host)
		}
	}
	silent.Found = []string{text.List(silent.Hosts) + ": not heard since the restore"}
	unknown.Found = []string{text.List(unknown.Hosts) + ": the agent has a certificate of this site, and is not enrolled in the store"}
	return slices.DeleteFunc([]api.Difference{silent, unknown}, func(d api.Difference) bool { return len(d.Hosts) == 0 })
}

func (s *Routes) missingFiles(view store.View) (differences []api.Difference) {
	for release := range record.Releases.All(view) {
		missing := slices.DeleteFunc(slices.Clone(release.Spec.Files), func(file api.ReleaseFile) bool { return s.Files.Has(file.Digest) })
		if len(missing) > 0 {
			differences = append(differences, api.Difference{
				Kind: api.MissingFiles, Name: release.Name, Next: "Run `muster release add " + release.Name + "` again",
				Found: []string{fmt.Sprintf("the manager lacks %d of its %d files", len(missing), len(release.Spec.Files))},
			})
		}
	}
	return differences
}

func oldTokens(view store.View) []api.Difference {
	var ids []string
	for token := range record.Tokens.All(view) {
		if token.CreationTimestamp.Before(&record.Restores.Get(view, record.SiteName).CreationTimestamp) {
			ids = append(ids, token.Name)
		}
	}
	if len(ids) == 0 || !record.Frozen(view) {
		return nil
	}
	return []api.Difference{{
		Kind: api.OldTokens, Found: []string{text.List(ids) + ": these work, even if they were revoked after the backup"},
		Next: "See `muster token list`, and revoke again any that were",
	}}
}
