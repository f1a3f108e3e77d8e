package actions

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup/saved"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// revival is one request to bring back a deleted cluster.
type revival struct {
	*Actions
	request  *http.Request
	snapshot *api.Snapshot
	saved    *saved.Cluster
	notes    []string
}

// reviveCluster makes a deleted cluster's Secrets, Apps and Cluster again. Each has a transaction of its own and the Cluster comes last,
// so a request that was cut off can be repeated, and nothing starts before all is there.
func (a *Actions) reviveCluster(r *http.Request, view store.View, name string) (none api.RestoreResult, err error) {
	v := &revival{Actions: a, request: r}
	if err := v.chooseSnapshot(view, name); err != nil {
		return none, err
	}
	if v.saved, err = v.open(view, v.snapshot); err != nil {
		return none, err
	}
	if former := &v.saved.Former; record.Releases.Get(view, former.Version) == nil {
		if other := record.ReleaseFor(view, api.KubernetesOf(former.Version), ""); record.Releases.Get(view, other) != nil {
			v.note("the site no longer has its Release %s, so it gets the revision %s", former.Version, other)
			former.Version = other
		}
	}
	for _, write := range v.saved.Pinned.Writes() {
		if err := a.Store.Update(r.Context(), write); err != nil {
			return none, err
		}
	}
	view = a.Store.Snapshot()
	cluster := v.cluster()
	draft, err := a.Store.Draft(r.Context())
	if err == nil {
		err = v.begin(draft, cluster)
	}
	if err != nil {
		return none, err
	}
	v.note("its volumes are not in the snapshot, and its kubeconfigs must be issued again with `muster kubeconfig %s -n %s`", cluster.Name, cluster.Namespace)
	if err := v.bringSecrets(view); err != nil {
		return none, err
	}
	if err := v.bringApps(); err != nil {
		return none, err
	}
	var taken []string
	err = a.Store.Update(r.Context(), func(tx *store.Tx) error {
		if err := v.begin(tx, cluster); err != nil {
			return err
		}
		if err := v.create(tx, record.Clusters.Kind, cluster); err != nil {
			return err
		}
		taken = addressing.Taken(tx, cluster)
		return nil
	})
	return api.RestoreResult{Snapshot: v.snapshot.Name, Notes: append(v.notes, taken...)}, err
}

func (v *revival) note(format string, args ...any) {
	v.notes = append(v.notes, fmt.Sprintf(format, args...))
}

// chooseSnapshot takes the newest if name is empty. One of another cluster will not do, or a mistyped name would make a cluster.
func (v *revival) chooseSnapshot(view store.View, name string) error {
	namespace, cluster := v.request.PathValue("namespace"), v.request.PathValue("name")
	all := record.SnapshotsNamed(view, namespace, cluster)
	if len(all) == 0 {
		return route.Errorf(http.StatusNotFound, "there is no cluster %.63q, and no snapshot of one to bring it back from; see `muster get clusters,snapshots -n %.63s`", cluster, namespace)
	}
	i := len(all) - 1
	if name != "" {
		if i = slices.IndexFunc(all, func(s *api.Snapshot) bool { return s.Name == name }); i < 0 {
			return route.Errorf(http.StatusNotFound, "the deleted cluster %q has no snapshot %.100q; `muster get snapshots -n %s` lists them", cluster, name, namespace)
		}
	}
	v.snapshot = all[i]
	v.note("it comes back as it was at %s, from snapshot %s", v.snapshot.CreationTimestamp.UTC().Format(time.RFC3339), v.snapshot.Name)
	if name == "" && slices.ContainsFunc(all, func(s *api.Snapshot) bool { return s.Status.ClusterUID != v.snapshot.Status.ClusterUID }) {
		v.note("earlier clusters of this name have snapshots too, which `muster get snapshots -n %s` lists and --snapshot picks", namespace)
	}
	return nil
}

func (v *revival) open(view store.View, snapshot *api.Snapshot) (*saved.Cluster, error) {
	keys := record.SnapshotKeys.Get(view, store.KeyOf(snapshot))
	if keys == nil || keys.SpecKey == nil {
		return nil, route.Errorf(http.StatusConflict, "snapshot %q is from before snapshots held their Cluster. Apply the cluster again, with version %s and the "+
			"Service ranges %v, and then run `muster restore --cluster %s -n %s --snapshot %[1]s`",
			snapshot.Name, snapshot.Status.Version, snapshot.Status.ServiceCIDRs, snapshot.Status.Cluster, snapshot.Namespace)
	}
	file, err := v.verifiedFile(v.request.Context(), view, snapshot)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	found, err := saved.Open(file, keys.SpecKey)
	if err != nil {
		return nil, route.Errorf(http.StatusConflict, "snapshot %q cannot be read: %v. Choose another from `muster get snapshots -n %s`", snapshot.Name, err, snapshot.Namespace)
	}
	return found, nil
}

// cluster returns the Cluster to make. It has a new UID, since hosts that were silent may still hold the old one.
func (v *revival) cluster() *api.Cluster {
	cluster := v.saved.Cluster.DeepCopy()
	cluster.UID, cluster.CreationTimestamp, cluster.Generation, cluster.Finalizers = uuid.NewUUID(), metav1.Now(), 1, []string{api.FinalizerWipe}
	cluster.Status.NeedsTenant = auth.CallerOf(v.request.Context()).Role == api.RoleTenant
	cluster.Status.ObservedGeneration = api.NotObserved
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AnnotationRestoredFrom, v.snapshot.Name)
	if version := v.saved.Former.Version; !api.AllowsRelease(cluster.InEffect().Version, version) {
		v.note("it runs %s, as it did then, and not the %s that it was to move to", version, cluster.InEffect().Version)
		if pin := cluster.Status.Template; pin != nil && (cluster.Spec.Version == "" || api.IsLocked(pin.Locked, "version")) {
			pin.Version = version
		} else {
			cluster.Spec.Version = version
		}
		cluster.InEffect().Version = version
	}
	if cluster.Spec.Paused {
		v.note("it is no longer paused")
		cluster.Spec.Paused, cluster.InEffect().Paused = false, false
	}
	return cluster
}

// begin checks the Cluster and writes its Revival. It runs on a draft before anything is made, and again as the Cluster is.
func (v *revival) begin(tx *store.Tx, cluster *api.Cluster) error {
	refuse := func(format string, args ...any) error {
		return route.Errorf(http.StatusConflict, "cluster %q cannot be brought back: %s", cluster.Name, fmt.Sprintf(format, args...))
	}
	if err := record.AwaitsFormat(tx, record.RevivalFormat); err != nil {
		return refuse("%v", err)
	}
	switch version := v.saved.Former.Version; {
	case record.Clusters.Get(tx, store.KeyOf(cluster)) != nil:
		return refuse("a cluster of that name has been made meanwhile. See `muster describe cluster %s -n %s`", cluster.Name, cluster.Namespace)
	case record.Snapshots.Get(tx, store.KeyOf(v.snapshot)) == nil:
		return noSnapshotIn(v.snapshot.Namespace, v.snapshot.Name)
	case record.Releases.Get(tx, version) == nil:
		return refuse("it ran %s, which the site no longer has. Have an administrator run `muster release add %[1]s`", version)
	}
	if errs := cluster.Validate(); len(errs) > 0 {
		return refuse("its spec is no longer valid: %v. Apply a cluster of that name, and restore snapshot %s into it", errs.ToAggregate(), v.snapshot.Name)
	}
	err := record.Revivals.Put(tx, &record.Revival{ObjectMeta: metav1.ObjectMeta{Name: string(cluster.UID)}, Snapshot: store.KeyOf(v.snapshot), Former: v.saved.Former})
	return cmp.Or(err, admission.Rules().Check(tx, record.Clusters.Kind, nil, cluster))
}

// create is held to the rules for the caller's own writes.
func (v *revival) create(tx *store.Tx, kind *store.Kind, object store.Object) error {
	if err := admission.Rules().Admit(tx, auth.CallerOf(v.request.Context()).Role, kind, nil, object); err != nil {
		return err
	}
	_, err := tx.Put(kind, object)
	return err
}

// bringSecrets makes those that are gone. One that exists may have been changed for good reason, or serve another cluster.
func (v *revival) bringSecrets(view store.View) error {
	namespace := v.snapshot.Namespace
	missing := map[string]*corev1.Secret{}
	for _, name := range v.saved.SecretNames() {
		if record.Secrets.Get(view, store.Key(namespace, name)) == nil {
			missing[name] = nil
		}
	}
	find := func(in *saved.Cluster) (all bool) {
		for _, secret := range in.Secrets {
			if found, wanted := missing[secret.Name]; wanted && found == nil {
				missing[secret.Name] = secret
			}
		}
		return !slices.Contains(slices.Collect(maps.Values(missing)), nil)
	}
	// A Secret that was deleted along with the cluster may have gone before the last snapshot, and is then in the one before.
	if earlier := v.snapshotBefore(view); !find(v.saved) && earlier != nil {
		if older, err := v.open(view, earlier); err == nil {
			find(older)
		}
	}
	var made, lost []string
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		secret := missing[name]
		if secret == nil || record.IsBMCSecret(view, secret) {
			lost = append(lost, name)
			continue
		}
		secret.UID, secret.CreationTimestamp = uuid.NewUUID(), metav1.Now()
		if err := v.Store.Update(v.request.Context(), func(tx *store.Tx) error {
			if record.Secrets.Get(tx, store.KeyOf(secret)) != nil {
				return nil
			}
			// As a tenant's write: an administrator's would take a Secret that looks like a login for a BMC's, and hide it.
			return cmp.Or(admission.Rules().Admit(tx, api.RoleTenant, record.Secrets.Kind, nil, secret), record.Secrets.Put(tx, secret))
		}); err != nil {
			return err
		}
		made = append(made, name)
	}
	if len(made) > 0 {
		v.note("these Secrets were gone, and are back: %s", text.List(made))
	}
	if len(lost) > 0 {
		v.note("these Secrets are gone, and the snapshot lacks them; create them: %s", text.List(lost))
	}
	return nil
}

func (v *revival) snapshotBefore(view store.View) (before *api.Snapshot) {
	for _, other := range record.SnapshotsNamed(view, v.snapshot.Namespace, v.snapshot.Status.Cluster) {
		if other.Name == v.snapshot.Name {
			break
		}
		if other.Status.ClusterUID == v.snapshot.Status.ClusterUID {
			before = other
		}
	}
	return before
}

// bringApps gives each its old UID, which marks its objects in the snapshot. They wait for the Cluster like any App that comes first.
func (v *revival) bringApps() error {
	var made, others []string
	for _, app := range v.saved.Apps {
		app.CreationTimestamp, app.Generation, app.Finalizers = metav1.Now(), 1, []string{api.FinalizerRemove}
		replaced := false
		if err := v.Store.Update(v.request.Context(), func(tx *store.Tx) error {
			existing := record.Apps.Get(tx, store.KeyOf(app))
			// One that was given to the deleted cluster has only yet to go.
			if replaced = existing != nil && existing.UID != app.UID; replaced ||
				existing != nil && existing.DeletionTimestamp == nil && existing.Status.ClusterUID == "" ||
				record.Clusters.Get(tx, store.Key(app.Namespace, app.Spec.Cluster)) != nil {
				return nil
			}
			return v.create(tx, record.Apps.Kind, app)
		}); err != nil {
			return err
		}
		if replaced {
			others = append(others, app.Name)
		} else {
			made = append(made, app.Name)
		}
	}
	if len(made) > 0 {
		v.note("these Apps are back: %s", text.List(made))
	}
	if len(others) > 0 {
		v.note("these Apps have been applied anew since, and stay as they are: %s", text.List(others))
	}
	return nil
}

func noSnapshotIn(namespace, name string) error {
	return route.Errorf(http.StatusNotFound, "there is no snapshot %.100q; `muster get snapshots -n %.63s` lists them", name, namespace)
}
