package importer

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// secret is a Secret of the input. No message may show its values.
type secret struct {
	at   place
	data map[string][]byte
	used bool
}

func (s *secret) text(key string) string { return trim(string(s.data[key])) }

func newSecret(ref api.SecretRef, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Data:       data,
	}
}

func (r *reader) readSecret(object node) {
	var ref api.SecretRef
	ref.Name, ref.Namespace = readMetadata(object)
	s := &secret{at: object.at(), data: map[string][]byte{}}
	for _, e := range object.get("data").entries() {
		var err error
		if s.data[e.key], err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(e.value.text()), "")); err != nil {
			r.fault(e.value.at(), "Secret %.80q: data.%.80s is not base64; encode it, or move it to stringData", ref.Name, e.key)
			s.data[e.key] = []byte("{}")
		}
	}
	for _, e := range object.get("stringData").entries() {
		if s.data[e.key] = []byte(e.value.text()); e.value.is(yaml.ScalarNode) {
			s.data[e.key] = []byte(e.value.yaml.Value)
		}
	}
	if earlier := r.secrets[ref]; earlier != nil && !maps.EqualFunc(earlier.data, s.data, bytes.Equal) {
		r.fault(s.at, "Secret %.80q is also at %s, with other values; remove one", ref.Name, earlier.at)
	}
	r.secrets[ref] = s
}

// useSecret returns nil for a Secret that the input lacks. One without a namespace is in whichever it is applied to.
func (r *reader) useSecret(ref api.SecretRef) *secret {
	s := cmp.Or(r.secrets[ref], r.secrets[api.SecretRef{Name: ref.Name}])
	if s == nil && ref.Namespace == "" {
		s = r.secrets[api.SecretRef{Namespace: metav1.NamespaceDefault, Name: ref.Name}]
	}
	if s != nil {
		s.used = true
	}
	return s
}

// settleSecrets returns the Secrets that Muster's own resources in the input refer to, and warns about those that nothing does.
func (r *reader) settleSecrets() (kept []*corev1.Secret) {
	seen := map[api.SecretRef]bool{}
	keep := func(ref api.SecretRef) {
		ref.Namespace = cmp.Or(ref.Namespace, metav1.NamespaceDefault)
		if s := r.useSecret(ref); s != nil && !seen[ref] {
			seen[ref] = true
			kept = append(kept, newSecret(ref, s.data))
		}
	}
	for _, m := range r.machines {
		if bmc := m.host.Spec.BMC; bmc != nil && m.secret == nil {
			keep(bmc.Credentials)
			if bmc.TLS.CARef != nil {
				keep(*bmc.TLS.CARef)
			}
		}
	}
	for _, cluster := range r.clusters {
		for _, manifest := range cluster.Spec.Manifests {
			keep(api.SecretRef{Namespace: cluster.Namespace, Name: manifest.Secret})
		}
	}
	inOrder := func(a, b *secret) int { return cmp.Or(cmp.Compare(a.at.file, b.at.file), a.at.line-b.at.line) }
	for _, s := range slices.SortedFunc(maps.Values(r.secrets), inOrder) {
		if !s.used {
			r.warn(s.at, "a Secret that no host uses is dropped")
		}
	}
	return kept
}
