package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manifest"
)

// decodeStrictly reads one of Muster's own resources, in which an unknown field is a mistake.
func decodeStrictly[T any](object node) (*T, bool) {
	var (
		tree    any
		encoded []byte
		unknown []error
		into    T
	)
	err := object.yaml.Decode(&tree)
	if err == nil {
		encoded, err = json.Marshal(tree)
	}
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(encoded, &into)
	}
	if cluster, isCluster := any(&into).(*api.Cluster); isCluster && err == nil {
		cluster.Status = api.ClusterStatus{}
		cluster.NoteZeros(encoded)
	}
	faults := manifest.FaultsOfWhole(&into, encoded)
	if err != nil && len(faults) == 0 {
		unknown = append(unknown, err)
	}
	for _, fault := range faults {
		unknown = append(unknown, fault)
	}
	for _, problem := range unknown {
		object.doc.report.fault(object.at(), "%s %.80q: %v", object.doc.kind, object.get("metadata").get("name").text(), problem)
	}
	return &into, len(unknown) == 0
}

func (r *reader) readHost(object node) {
	given, ok := decodeStrictly[api.Host](object)
	if !ok {
		return
	}
	faults := r.faultCount
	m := r.newMachine(object.at(), given.Name)
	for _, key := range slices.Sorted(maps.Keys(given.Labels)) {
		r.setLabel(m, m.at, key, given.Labels[key])
	}
	if given.Spec.BMC != nil {
		r.setBMC(m, m.at, given.Spec.BMC.Address)
	}
	m.host.Annotations, m.host.Spec, m.host.Status.Facts = given.Annotations, given.Spec, given.Status.Facts
	r.setAddress(m, m.at, given.Spec.Address)
	if r.faultCount == faults {
		for _, problem := range m.host.Validate() {
			r.fault(m.at, "host %q: %v", m.host.Name, problem)
		}
	}
}

func (r *reader) readCluster(object node) {
	if given, ok := decodeStrictly[api.Cluster](object); ok {
		r.addCluster(object.at(), &api.Cluster{
			ObjectMeta: metav1.ObjectMeta{Name: given.Name, Namespace: given.Namespace, Labels: given.Labels, Annotations: given.Annotations},
			Spec:       given.Spec, Status: given.Status,
		})
	}
}

func (r *reader) addCluster(at place, cluster *api.Cluster) {
	cluster.TypeMeta = typeMeta("Cluster")
	key := cmp.Or(cluster.Namespace, metav1.NamespaceDefault) + "/" + cluster.Name
	if earlier, repeated := r.clusterPlaces[key]; repeated {
		r.fault(at, "cluster %.80q is also described at %s; rename or remove one", key, earlier)
	}
	r.clusterPlaces[key] = at
	applied := *cluster
	applied.Namespace = cmp.Or(cluster.Namespace, metav1.NamespaceDefault)
	for _, problem := range applied.Validate() {
		r.fault(at, "cluster %.80q: %v", cluster.Name, problem)
	}
	r.clusters = append(r.clusters, cluster)
}
