package plan

import (
	"cmp"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// maxManifestBytes is what fits a plan in base64, beside maxAppBytes.
const maxManifestBytes = 20 << 20

// Scale measures what Secrets add to plans without making any. It remembers what it has measured.
type Scale struct {
	view     store.View
	proposed *corev1.Secret
	whole    map[string]int
	// apps are by their cluster's name.
	apps map[string][]*api.App
}

// NewScale returns a Scale for the records, with proposed, if it is not nil, in place of the stored Secret.
func NewScale(view store.View, proposed *corev1.Secret) *Scale {
	return &Scale{view: view, proposed: proposed, whole: map[string]int{}}
}

// entryBytes is what a value takes in a plan beside itself and its key.
const entryBytes = 32

// secret returns the size of one key, or of all if key is empty.
func (s *Scale) secret(namespace, name, key string) int {
	id := store.Key(namespace, name)
	secret := s.proposed
	if secret == nil || secret.Name != name || secret.Namespace != namespace {
		secret = record.SecretOf(s.view, namespace, name)
	}
	if secret == nil {
		return 0
	}
	if key != "" {
		return len(secret.Data[key])
	}
	if _, known := s.whole[id]; !known {
		size := 0
		for key, value := range secret.Data {
			size += entryBytes + len(name) + len(key) + len(value)
		}
		s.whole[id] = size
	}
	return s.whole[id]
}

// Load is the size of one part of a plan.
type Load struct {
	what, remedy string
	bytes, most  int
}

// Fits reports whether the Load is within its limit. What it was before then need not be measured.
func (l Load) Fits() bool { return l.bytes <= l.most }

// Exceeds returns an error if the Load is too large, and larger than it was. So one that is too large can be made smaller step by step.
func (l Load) Exceeds(was Load) error {
	if l.bytes <= max(l.most, was.bytes) {
		return nil
	}
	return fmt.Errorf("%s would take %s, and the most that its hosts are sent is %s. %s", l.what, record.Bytes(int64(l.bytes)), record.Bytes(int64(l.most)), l.remedy)
}

// within holds a tenant's part of a plan to half of its maxBytes. A plan can name one Secret many times,
// and is encoded again for each change to its cluster.
func (s *Scale) within(namespace string, load Load) Load {
	if tenant := record.Tenants.Get(s.view, namespace); tenant != nil {
		if half := int(record.ShareOf(tenant, s.view.Usage(namespace)).Bytes / 2); half < load.most {
			load.most, load.remedy = half, load.remedy+"; or have an administrator raise the Tenant's spec.maxBytes, of which that is half"
		}
	}
	return load
}

// Cluster returns the same parts, in the same order, for any cluster.
func (s *Scale) Cluster(cluster *api.Cluster) []Load {
	manifests := Load{what: fmt.Sprintf("the manifests of cluster %q", cluster.Name), most: maxManifestBytes, remedy: "Apply the larger ones with kubectl"}
	for _, manifest := range cluster.InEffect().Manifests {
		manifests.bytes += s.secret(cluster.Namespace, manifest.Secret, manifest.Key)
	}
	loads := []Load{s.within(cluster.Namespace, manifests)}
	for _, tier := range protocol.Tiers() {
		programs := programsOfTier[tier]
		load := Load{most: maxOptionBytes, remedy: "Make them smaller", what: fmt.Sprintf(
			"the flags, files and CAs for %s and %s of cluster %q, with files in base64,", programs[0], programs[1], cluster.Name)}
		for _, program := range programs {
			load.bytes += s.program(cluster, program)
		}
		loads = append(loads, load)
	}
	return loads
}

// program counts the bulk of a program's options. OptionsOf has the last word on one that is within a few bytes of the limit.
func (s *Scale) program(cluster *api.Cluster, program api.Program) int {
	size := flagBytes(cluster.InEffect().ExtraArgs.Of(program))
	for _, file := range cluster.InEffect().Files {
		if file.Reader() == program {
			size += base64.StdEncoding.EncodedLen(s.secret(cluster.Namespace, file.Secret, cmp.Or(file.Key, file.Name)))
		}
	}
	if program != api.ProgramKubelet {
		return size
	}
	for _, registry := range cluster.InEffect().Registries {
		if registry.CARef != nil {
			size += s.secret(cluster.Namespace, registry.CARef.Name, "ca.crt")
		}
	}
	largest := 0
	for _, group := range cluster.InEffect().Groups() {
		largest = max(largest, flagBytes(group.Kubelet.ExtraArgs))
	}
	return size + largest
}

func flagBytes(flags map[string]string) (size int) {
	for name, value := range flags {
		size += len(name) + len(value)
	}
	return size
}

// Apps measures a cluster's Apps, with proposed, if it is not nil, in place of the stored one. A Scale does that for one namespace only.
func (s *Scale) Apps(namespace, cluster string, proposed *api.App) Load {
	if s.apps == nil {
		s.apps = map[string][]*api.App{}
		for app := range record.Apps.Prefix(s.view, namespace+"/") {
			s.apps[app.Spec.Cluster] = append(s.apps[app.Spec.Cluster], app)
		}
	}
	load := Load{what: fmt.Sprintf("the Apps of cluster %q and their Secrets", cluster), most: maxAppBytes, remedy: "Use smaller Secrets, or another cluster"}
	if proposed != nil {
		load.bytes = store.SizeOf(proposed) + s.secretsOf(proposed)
	}
	for _, app := range s.apps[cluster] {
		if app.DeletionTimestamp == nil && (proposed == nil || app.Name != proposed.Name) {
			load.bytes += s.view.Size(record.Apps.Kind, store.KeyOf(app)) + s.secretsOf(app)
		}
	}
	return s.within(namespace, load)
}

func (s *Scale) secretsOf(app *api.App) (size int) {
	counted := map[api.SecretKey]bool{}
	for _, used := range app.Spec.SecretKeys() {
		if !counted[used] {
			counted[used] = true
			size += s.secret(app.Namespace, used.Name, used.Key)
		}
	}
	return size
}
