package recovery_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
)

func TestARestoredTemplateRollsNoClusterBack(t *testing.T) {
	s := newSite(t, 3)
	options := metav1.PatchOptions{FieldManager: "test"}
	rolloutIs := func(reason string) {
		s.Eventually("the rollout is "+reason, func() error {
			template, err := s.ClusterTemplates().Get(t.Context(), "standard", metav1.GetOptions{})
			if c := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut); c == nil || c.Reason != reason || template.Status.ObservedGeneration != template.Generation {
				return fmt.Errorf("it is %+v (%w)", c, err)
			}
			return nil
		})
	}
	apply := func(workers int) {
		_, err := s.Secrets("default").Patch(t.Context(), "add-ons", types.ApplyPatchType, fmt.Appendf(nil, "{apiVersion: v1, kind: Secret, metadata: {name: add-ons}, stringData: {a: '%d'}}", workers), options)
		s.Must(err)
		_, err = s.ClusterTemplates().Patch(t.Context(), "standard", types.ApplyPatchType, fmt.Appendf(nil, `{apiVersion: muster.dev/v1, kind: ClusterTemplate, metadata: {name: standard},
			spec: {cluster: {controlPlane: {count: 1}, workers: [{name: general, count: %d}], manifests: [{secret: add-ons}], backup: {skipScheduled: true}}}}`, workers), options)
		s.Must(err)
	}
	apply(1)
	shop, err := s.Clusters("default").Create(t.Context(), &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.ClusterSpec{
		Template: "standard", ServiceAccounts: api.ServiceAccounts{PublishAt: "https://muster.example.com"},
	}}, metav1.CreateOptions{})
	s.Must(err)
	s.AwaitReason("shop", api.ReasonReady)
	saved := s.backUp()
	apply(2)
	rolloutIs(api.ReasonReady)
	before := s.awaitSealed("shop")

	s.restoreWithSeals(saved)
	s.awaitReports()
	keys := func() error {
		config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(s.First.Dir, "admin.kubeconfig"))
		s.Must(err)
		return discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath(api.IssuersPath, string(shop.UID), "keys").MaxRetries(0).Do(t.Context()).Error()
	}
	if err := keys(); !apierrors.IsServiceUnavailable(err) {
		t.Errorf("the backup's keys are published: %v", err)
	}
	s.resume()
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	s.awaitReview()
	rolloutIs(api.ReasonPaused)
	s.AwaitReason("shop", api.ReasonReady)
	if after := s.awaitSealed("shop"); len(after) != 3 || !maps.Equal(before, after) {
		t.Errorf("the plans were %v, and are %v", before, after)
	}

	apply(2)
	_, err = s.SteerRollout(t.Context(), "standard", api.RolloutOrder{Verb: api.RolloutResume})
	s.Must(err)
	rolloutIs(api.ReasonReady)
	s.Must(keys())
	s.CheckStore(3)
}
