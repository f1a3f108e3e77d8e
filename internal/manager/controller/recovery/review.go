package recovery

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Routes serves `muster restore review`, `resume` and `accept`.
type Routes struct {
	Store *store.Store
	Files blob.Dir
	Call  escrow.Caller
	// Suspended returns the IDs of the tokens and logins that wait for a confirmation.
	Suspended func(store.View) []string
}

// Resume first takes back the clusters that the store lacks, so that nothing of theirs is ever free.
func (s *Routes) Resume(r *http.Request, none route.None) (api.Review, error) {
	failures, err := s.takeBackUnknown(r.Context())
	if err != nil {
		return api.Review{}, err
	}
	err = s.Store.Update(r.Context(), func(tx *store.Tx) error {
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
	review, err := s.Review(r, none)
	for i, d := range review.Differences {
		if failure := failures[d.Name]; failure != nil && d.Kind == api.UnknownCluster {
			review.Differences[i].Found = append(d.Found, failure.Error())
		}
	}
	return review, err
}

// takeBackUnknown returns, by the cluster's key, what kept it from each of the others. It does nothing once the site has been resumed:
// a host that turns up then may be of a cluster that was deleted since.
func (s *Routes) takeBackUnknown(ctx context.Context) (map[string]error, error) {
	view, err := s.Store.Sync(ctx)
	if err != nil || !record.Frozen(view) {
		return nil, err
	}
	failures := map[string]error{}
	for _, uid := range unverifiedClusters(view) {
		if hosts := keepers(view, uid); len(hosts) > 0 && record.Allocations.Get(view, uid) == nil {
			seal, err := s.latestSeal(ctx, view, uid)
			if seal != nil {
				err = s.takeBack(ctx, seal)
			}
			failures[hosts[0].Holding.Cluster] = err
		}
	}
	return failures, settle(ctx, s.Store, (*comparison).isAgreed)
}

func (s *Routes) Review(r *http.Request, _ route.None) (api.Review, error) {
	review := api.Review{Differences: []api.Difference{}}
	view, err := s.Store.Sync(r.Context())
	if err != nil || record.Restores.Get(view, record.SiteName) == nil {
		return review, err
	}
	restore := record.Restores.Get(view, record.SiteName)
	review.Epoch, review.Frozen, review.BackupTaken, review.Restored = restore.Epoch, restore.Frozen, restore.BackupTaken, restore.CreationTimestamp
	review.Differences = append(review.Differences, slices.Concat(s.noteMissingKeys(view, clusters(view)), hosts(view), unreadSeals(view), s.missingFiles(view), s.oldTokens(view), staleOffboardings(view))...)
	return review, nil
}

func unverifiedClusters(view store.View) []string {
	uids := map[string]bool{}
	for unverified := range record.UnverifiedHosts.All(view) {
		for _, uid := range unverified.Clusters() {
			uids[uid] = true
		}
	}
	return slices.Sorted(maps.Keys(uids))
}

func clusters(view store.View) (differences []api.Difference) {
	c := compare(view)
	for _, uid := range unverifiedClusters(view) {
		var difference api.Difference
		if allocation := record.Allocations.Get(view, uid); allocation == nil || record.ClusterOf(view, allocation) == nil {
			difference = c.unknownCluster(uid)
		} else {
			difference = c.changeOf(record.ClusterOf(view, allocation), allocation).difference()
		}
		if len(keepers(view, uid)) > 0 {
			namespace, name, _ := strings.Cut(difference.Name, "/")
			accept := fmt.Sprintf("`muster restore accept cluster %s -n %s`", name, namespace)
			if difference.Kind == api.UnknownCluster && record.Frozen(view) {
				accept = "`muster restore resume`, or " + accept + " for this one alone"
			}
			difference.Next = "Its hosts keep sealed records that are later than the backup. Take it back as it runs, with its keys, spec, Apps and Secrets: run " + accept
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
		"No host that has reported keeps its sealed keys: bring back a host of its control plane, or restore a later backup, " +
		"or move its work and then run `muster agent wipe` on each host"}
	var ranges []netip.Prefix
	for unverified := range record.UnverifiedOf(c.view, uid) {
		if held := unverified.Holding; held != nil && held.ClusterUID == uid && c.standingOf(unverified) == otherClaim {
			d.Name, d.Hosts, ranges = held.Cluster, append(d.Hosts, unverified.Name), append(ranges, held.Ranges...)
		}
	}
	d.Found = []string{"it runs on " + text.List(d.Hosts)}
	if slices.SortFunc(ranges, netip.Prefix.Compare); len(ranges) > 0 {
		d.Found = append(d.Found, "it uses "+text.List(record.Strings(slices.Compact(ranges))))
	}
	return d
}

func hosts(view store.View) []api.Difference {
	silent, unknown := api.Difference{Kind: api.SilentHosts}, api.Difference{Kind: api.UnknownHosts}
	for _, host := range record.Unheard(view) {
		if record.UnverifiedHosts.Get(view, host).Stranger {
			unknown.Hosts = append(unknown.Hosts, host)
		} else {
			silent.Hosts = append(silent.Hosts, host)
		}
	}
	first := func(hosts []string) string { return text.Arguments(hosts[:min(len(hosts), 1)]) }
	const meanwhile = "Until then no new cluster gets a floating address or a range of its own"
	silent.Next = "Bring them back. Or vouch that each holds only what the store says with `muster restore accept host " + first(silent.Hosts) +
		"`, or write it off with `muster host forget " + first(silent.Hosts) + "`. " + meanwhile
	unknown.Next = "Those of a cluster are enrolled as it is taken back. For the others run `muster host enroll ADDRESS`, which erases nothing, so that they can report. " +
		"Or vouch that each holds nothing with `muster restore accept host " + first(unknown.Hosts) + "`. " + meanwhile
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
	for image := range record.Images.All(view) {
		missing := image.Files()
		maps.DeleteFunc(missing, func(digest string, _ int64) bool { return s.Files.Has(digest) })
		if len(missing) > 0 {
			differences = append(differences, api.Difference{
				Kind: api.MissingFiles, Name: image.Name, Next: "Run `muster image add " + image.Name + " --from DIR` again, or with the --disk that it had",
				Found: []string{fmt.Sprintf("the manager lacks %d of the Image's %d files", len(missing), len(image.Files()))},
			})
		}
	}
	var lost []string
	for snapshot := range record.Snapshots.All(view) {
		if record.Frozen(view) && !atrest.Has(s.Files, snapshot.Status.Digest) {
			lost = append(lost, store.KeyOf(snapshot))
		}
	}
	if len(lost) > 0 {
		differences = append(differences, api.Difference{
			Kind: api.MissingFiles, Found: []string{"the manager lacks the files of the Snapshots " + text.List(lost)},
			Next: "Copy the directory files from an old manager's data directory, if there is one. Otherwise delete those Snapshots, and take new ones",
		})
	}
	return differences
}

func (s *Routes) oldTokens(view store.View) []api.Difference {
	ids := s.Suspended(view)
	if len(ids) == 0 {
		return nil
	}
	return []api.Difference{{
		Kind: api.OldTokens, Found: []string{text.List(ids) + ": these are suspended, since they may have been revoked after the backup"},
		Next: "See `muster token list`. Revoke again any that were, and delete the Tenants that were deleted; then run `muster token confirm --all`",
	}}
}
