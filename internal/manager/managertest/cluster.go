package managertest

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
)

// CreateCluster makes a cluster in the default namespace, with one group of workers named general.
func (s *Site) CreateCluster(name string, controlPlanes, workers int32) {
	s.T.Helper()
	_, err := s.Clusters(metav1.NamespaceDefault).Create(s.T.Context(), &api.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: api.ClusterSpec{
			ControlPlane: api.HostGroup{Count: controlPlanes},
			Workers:      []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Count: workers}}},
		},
	}, metav1.CreateOptions{})
	s.Must(err)
}

// PatchSpec merges JSON into a cluster's spec.
func (s *Site) PatchSpec(name, spec string) {
	s.T.Helper()
	_, err := s.Clusters(metav1.NamespaceDefault).Patch(s.T.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	s.Must(err)
}

// AwaitReason waits until a cluster's RolledOut condition has a reason for the present spec, and returns the cluster and the message.
func (s *Site) AwaitReason(name, reason string) (cluster *api.Cluster, message string) {
	s.T.Helper()
	s.Eventually(name+" is "+reason, func() (err error) {
		if cluster, err = s.Clusters(metav1.NamespaceDefault).Get(s.T.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		c := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterRolledOut)
		if c == nil || c.Reason != reason || c.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("its condition is %+v", c)
		}
		message = c.Message
		return nil
	})
	return cluster, message
}

// DeleteCluster returns once the Cluster is gone.
func (s *Site) DeleteCluster(name string) {
	s.T.Helper()
	clusters := s.Clusters(metav1.NamespaceDefault)
	s.Must(clusters.Delete(s.T.Context(), name, metav1.DeleteOptions{}))
	s.Eventually(name+" is gone", func() error {
		cluster, err := clusters.Get(s.T.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("its conditions are %+v", cluster.Status.Conditions))
	})
}

// HostsOf returns the names of the hosts that a cluster holds.
func (s *Site) HostsOf(cluster string) []string {
	s.T.Helper()
	list, err := s.Hosts().List(s.T.Context(), metav1.ListOptions{LabelSelector: api.LabelCluster + "=" + cluster})
	s.Must(err)
	var names []string
	for _, host := range list.Items {
		names = append(names, host.Name)
	}
	return names
}

// CheckStore fails the test unless the store gives nothing two owners and holds just so many hosts.
func (s *Site) CheckStore(hosts int) {
	s.T.Helper()
	result, err := s.Check(s.T.Context())
	s.Must(err)
	if len(result.Conflicts) > 0 || result.Hosts != hosts {
		s.T.Fatalf("wanted %d hosts held and no conflict; the check found %+v", hosts, result)
	}
}
