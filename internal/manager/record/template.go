package record

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/waves"
)

// FleetFormat is the first that has templates, windows, autoscaling, and the status that kstatus reads.
const FleetFormat = 2

var (
	// Templates are served by the API.
	Templates = declare[api.ClusterTemplate](store.Kind{Name: "clustertemplates", Since: FleetFormat})
	// TemplateRevisions have their template's name for a namespace. They never change, and live while a cluster or a rollout names them.
	TemplateRevisions = declare[TemplateRevision](store.Kind{Name: "templaterevisions", Since: FleetFormat, Sealed: true})
	// TemplateSecrets are the revisions' copies of Secrets. They have no namespace, and never change either.
	TemplateSecrets = declare[corev1.Secret](store.Kind{Name: "templatesecrets", Since: FleetFormat, Sealed: true})
	// TemplateRollouts are named after their templates.
	TemplateRollouts = declare[TemplateRollout](store.Kind{Name: "templaterollouts", Since: FleetFormat})
)

// TemplateRevision is a template's content at one time. Its name is its ID.
type TemplateRevision struct {
	metav1.ObjectMeta `json:"metadata"`

	Number int64 `json:"number"`
	// Cluster names copies in place of Secrets.
	Cluster         api.ClusterSpec `json:"cluster"`
	Locked          []string        `json:"locked,omitempty"`
	SecretNamespace string          `json:"secretNamespace,omitempty"`
	// Secrets are by the names in the template.
	Secrets map[string]SecretCopy `json:"secrets,omitempty"`
}

// SecretCopy is a revision's copy of a Secret.
type SecretCopy struct {
	Name string `json:"name"`
	// Seen is the digest that the Secret had when the revision was made. After an undo the copy is older than that.
	Seen string `json:"seen"`
}

// Written returns the revision's part of a template's spec.
func (r *TemplateRevision) Written() api.ClusterTemplateSpec {
	spec := api.ClusterTemplateSpec{Cluster: *r.Cluster.DeepCopy(), Locked: slices.Clone(r.Locked), SecretNamespace: r.SecretNamespace}
	spec.Cluster.EachSecretName(func(name *string) { *name, _, _ = strings.Cut(*name, api.CopyMark) })
	return spec
}

// TemplateRollout is how far a template's newest revision has come.
type TemplateRollout struct {
	metav1.ObjectMeta `json:"metadata"`

	Template types.UID `json:"template"`
	// Target is the newest revision's ID, Stable that of the last which has passed every wave, and Previous that of the one before.
	Target   string `json:"target,omitempty"`
	Stable   string `json:"stable,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Paused outlasts revisions.
	Paused bool `json:"paused,omitempty"`
	// Epoch is the restore that an administrator last let the rollout go on after.
	Epoch int `json:"epoch,omitempty"`

	waves.Progress
}

// RolloutOf returns nil until a template, which may be nil, has a revision.
func RolloutOf(view store.View, template *api.ClusterTemplate) *TemplateRollout {
	if template != nil {
		if rollout := TemplateRollouts.Get(view, template.Name); rollout != nil && rollout.Template == template.UID {
			return rollout
		}
	}
	return nil
}

// Revision returns one of the template's by its ID, or nil.
func (r *TemplateRollout) Revision(view store.View, id string) *TemplateRevision {
	return TemplateRevisions.Get(view, store.Key(r.Name, id))
}

// PinnedBy returns the revision that a cluster runs, or nil.
func PinnedBy(view store.View, cluster *api.Cluster) *TemplateRevision {
	if pin := cluster.Status.Template; pin != nil && pin.ID != "" {
		return TemplateRevisions.Get(view, store.Key(pin.Name, pin.ID))
	}
	return nil
}

var clustersByTemplate = indexBy(func(c *api.Cluster) []string { return unlessEmpty(c.Spec.Template) })

var clustersByRevision = indexBy(func(c *api.Cluster) []string { return unlessEmpty(cmp.Or(c.Status.Template, &api.TemplatePin{}).ID) })

// IsPinned reports whether any cluster runs a revision.
func IsPinned(view store.View, revision *TemplateRevision) bool {
	for range indexed(view, clustersByRevision, revision.Name) {
		return true
	}
	return false
}

// ClustersOfTemplate yields, in the order of their keys, the clusters that name a template. Some may be being deleted.
func ClustersOfTemplate(view store.View, template string) iter.Seq[*api.Cluster] {
	return func(yield func(*api.Cluster) bool) {
		for key := range indexed(view, clustersByTemplate, template) {
			if !yield(Clusters.Get(view, key)) {
				return
			}
		}
	}
}

// SecretNamespaceOf returns where a template's Secrets are.
func SecretNamespaceOf(template *api.ClusterTemplate) string {
	return cmp.Or(template.Spec.SecretNamespace, metav1.NamespaceDefault)
}

// SecretNames returns those in a spec, in order and each once.
func SecretNames(spec *api.ClusterSpec) (names []string) {
	spec.EachSecretName(func(name *string) { names = append(names, *name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// TemplatesOfSecret returns those that name a Secret.
func TemplatesOfSecret(view store.View, secret store.Object) (templates []*api.ClusterTemplate) {
	for template := range Templates.All(view) {
		if SecretNamespaceOf(template) == secret.GetNamespace() && slices.Contains(SecretNames(&template.Spec.Cluster), secret.GetName()) {
			templates = append(templates, template)
		}
	}
	return templates
}

// SecretOf returns the Secret that the spec in effect of a cluster in a namespace names, or nil.
func SecretOf(view store.View, namespace, name string) *corev1.Secret {
	if api.IsTemplateSecret(name) {
		return TemplateSecrets.Get(view, name)
	}
	return Secrets.Get(view, store.Key(namespace, name))
}

// Pinned is all that a cluster needs of its template. Seals and snapshots hold it, so that the cluster outlives the template.
type Pinned struct {
	Revision *TemplateRevision `json:"revision"`
	Secrets  []*corev1.Secret  `json:"secrets,omitempty"`
}

// GatherPinned returns nil for a cluster that has no revision.
func GatherPinned(view store.View, cluster *api.Cluster) *Pinned {
	revision := PinnedBy(view, cluster)
	if revision == nil {
		return nil
	}
	pinned := &Pinned{Revision: revision}
	for _, name := range SecretNames(&revision.Cluster) {
		if secret := TemplateSecrets.Get(view, name); secret != nil {
			pinned.Secrets = append(pinned.Secrets, secret)
		}
	}
	return pinned
}

// Writes returns a transaction for each record; p may be nil. Each is dated now, so that it is not pruned before its cluster has come.
func (p *Pinned) Writes() (writes []func(*store.Tx) error) {
	if p == nil {
		return nil
	}
	for _, secret := range p.Secrets {
		writes = append(writes, func(tx *store.Tx) error {
			own := *secret
			own.CreationTimestamp = metav1.Now()
			return TemplateSecrets.Put(tx, &own)
		})
	}
	return append(writes, func(tx *store.Tx) error {
		own := *p.Revision
		own.CreationTimestamp = metav1.Now()
		return TemplateRevisions.Put(tx, &own)
	})
}

// Epoch counts the restores of the site's store.
func Epoch(view store.View) int {
	if restore := Restores.Get(view, SiteName); restore != nil {
		return restore.Epoch
	}
	return 0
}

// MayUseTemplate reports whether a Tenant, which may be nil, lets a new Cluster name a template, or with "" none.
func MayUseTemplate(tenant *api.Tenant, name string) bool {
	return tenant == nil || len(tenant.Spec.Templates) == 0 || slices.Contains(tenant.Spec.Templates, name)
}
