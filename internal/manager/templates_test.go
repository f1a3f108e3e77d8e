package manager_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// fleetSite has the template standard, and clusters in the default namespace.
type fleetSite struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

func newFleetSite(t *testing.T, hosts int) fleetSite {
	t.Parallel()
	s := fleetSite{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(hosts)
	return s
}

var forced = metav1.PatchOptions{FieldManager: "test", Force: new(true)}

func (s fleetSite) tryTemplate(spec string) error {
	_, err := s.ClusterTemplates().Patch(s.T.Context(), "standard", types.ApplyPatchType,
		fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: ClusterTemplate, metadata: {name: standard}, spec: {%s}}", spec), forced)
	return err
}

func (s fleetSite) tryCluster(name, spec string) error {
	_, err := s.Clusters("default").Patch(s.T.Context(), name, types.ApplyPatchType,
		fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: %s, labels: {stage: %[1]s}}, spec: {%s}}", name, spec), forced)
	return err
}

func (s fleetSite) putAddOn(text string) {
	s.T.Helper()
	_, err := s.Secrets("default").Patch(s.T.Context(), "add-ons", types.ApplyPatchType,
		fmt.Appendf(nil, "{apiVersion: v1, kind: Secret, metadata: {name: add-ons}, stringData: {a.yaml: %q}}", text), forced)
	s.Must(err)
}

// awaitRollout waits until the template's RolledOut has a reason, and returns the message.
func (s fleetSite) awaitRollout(reason string) (message string) {
	s.T.Helper()
	s.Eventually("the rollout is "+reason, func() error {
		template, err := s.ClusterTemplates().Get(s.T.Context(), "standard", metav1.GetOptions{})
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut)
		if c == nil || c.Reason != reason || template.Status.ObservedGeneration != template.Generation {
			return fmt.Errorf("its status is %+v", template.Status)
		}
		message = c.Message
		return nil
	})
	return message
}

func (s fleetSite) steer(verb string, skip ...string) api.Schedule {
	s.T.Helper()
	schedule, err := s.SteerRollout(s.T.Context(), "standard", api.RolloutOrder{Verb: verb, Skip: skip})
	s.Must(err)
	return schedule
}

func (s fleetSite) cluster(name string) *api.Cluster {
	return record.Clusters.Get(s.Records(), "default/"+name)
}

// addOnOf returns what a cluster's steward is told to apply.
func (s fleetSite) addOnOf(name string) (text string) {
	view := s.Records()
	for _, manifest := range plan.ForHost(view, record.AllocationFor(view, s.cluster(name)).Steward).Node.Steward.Manifests {
		text += string(manifest.YAML)
	}
	return text
}

func (s fleetSite) says(said any, words ...string) {
	s.T.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(said), word) {
			s.T.Errorf("want %q in: %v", word, said)
		}
	}
}

// kstatus judges an object as Helm and Flux do.
func (s fleetSite) kstatus(answer string) status.Status {
	s.T.Helper()
	object := &unstructured.Unstructured{}
	s.Must(object.UnmarshalJSON([]byte(answer)))
	result, err := status.Compute(object)
	s.Must(err)
	return result.Status
}

func (s fleetSite) awaitKstatus(path string, want status.Status) {
	s.T.Helper()
	admin := visit(s.Site, adminConfig(s.Site, s.First))
	s.Eventually(fmt.Sprint(path, " is ", want), func() error {
		if answer := admin.expect(http.StatusOK, "GET", path, ""); s.kstatus(answer) != want {
			return fmt.Errorf("it is %s: %s", s.kstatus(answer), answer)
		}
		return nil
	})
}

const (
	standardPath = siteAPI + "/clustertemplates/standard"
	canaryFirst  = "rollout: {waves: [{name: canary, selector: {matchLabels: {stage: canary}}}, {name: rest, atOnce: 50}]}"
	withAddOn    = "cluster: {controlPlane: {count: 1}, manifests: [{secret: add-ons}], backup: {skipScheduled: true}}, " + canaryFirst
)

func TestAFailingCanaryLeavesTheOther99UntouchedThroughAManagersDeath(t *testing.T) {
	s := newFleetSite(t, 100)
	s.putAddOn("good")
	s.Must(s.tryTemplate(withAddOn))
	names := []string{"canary"}
	for i := range 99 {
		names = append(names, fmt.Sprint("c", i))
	}
	for _, name := range names {
		s.Must(s.tryCluster(name, "template: standard"))
	}
	for _, name := range names {
		s.AwaitReason(name, api.ReasonReady)
	}
	s.awaitRollout(api.ReasonReady)
	untouched := func() (lines []string) {
		for view, i := s.Records(), 1; i < len(names); i++ {
			cluster := record.Clusters.Get(view, "default/"+names[i])
			lines = append(lines, fmt.Sprint(cluster.Generation, cluster.Status.Template.Revision, plan.ForHost(view, record.AllocationFor(view, cluster).Steward).Node.Digest))
		}
		return lines
	}
	before := untouched()

	s.putAddOn(simulated.FailingAddOn)
	s.AwaitReason("canary", api.ReasonAddOnFailing)
	// It dies before it has judged the failure, and again after.
	for range 2 {
		s.First.Kill()
		s.StartManager()
		s.says(s.awaitRollout(api.ReasonHalted), "default/canary", "add-ons/a.yaml has failed", "muster rollout undo template/standard")
	}
	s.awaitKstatus(standardPath, status.FailedStatus)
	s.Settle()
	if after := untouched(); !slices.Equal(before, after) || s.addOnOf("c7") != "good" {
		t.Errorf("the others were\n%v\nand are\n%v", before, after)
	}
	if schedule := s.steer(api.RolloutResume); schedule.Reason != api.ReasonHalted {
		t.Errorf("it goes on past a cluster that still fails: %+v", schedule.Message)
	}

	s.says(s.steer(api.RolloutUndo).Notes, "Secret add-ons")
	s.awaitRollout(api.ReasonReady)
	s.awaitKstatus(standardPath, status.CurrentStatus)
	if s.addOnOf("canary") != "good" || s.cluster("c7").Generation != s.cluster("c98").Generation || !strings.HasPrefix(before[7], fmt.Sprint(s.cluster("c7").Generation, " ")) {
		t.Errorf("after the undo the canary has %q, and c7 the generation %d", s.addOnOf("canary"), s.cluster("c7").Generation)
	}

	s.putAddOn("better")
	s.awaitRollout(api.ReasonReady)
	if s.addOnOf("c98") != "better" || len(s.cluster("c98").Spec.Manifests) > 0 {
		t.Errorf("c98 has %q, and the spec %+v", s.addOnOf("c98"), s.cluster("c98").Spec)
	}
}

func TestAClusterGoesThroughEachMinorVersionAndNeverBack(t *testing.T) {
	s := newFleetSite(t, 4)
	at := func(version string) string {
		return "cluster: {version: " + version + ", controlPlane: {count: 1}, workers: [{name: general, count: 1}]}, " + canaryFirst
	}
	s.AddRelease("v1.32.0")
	s.AddRelease("v1.35.0")
	s.Must(s.tryTemplate(at("v1.32.0")))
	for _, name := range []string{"canary", "shop"} {
		s.Must(s.tryCluster(name, "template: standard"))
		s.AwaitReason(name, api.ReasonReady)
	}
	s.says(s.tryTemplate(at("v1.35.0")), "default/canary, default/shop", "must go through Kubernetes v1.33")
	s.AddRelease("v1.33.0")
	s.AddRelease("v1.33.1")

	s.PatchSpec("shop", `{"paused": true}`)
	s.Must(s.tryTemplate(at("v1.35.0")))
	s.says(s.awaitRollout(api.ReasonPaused), "--skip default/shop")
	var versions []string
	for _, snapshot := range record.SnapshotsOf(s.Records(), s.cluster("canary"), api.SnapshotUpgrade) {
		versions = append(versions, snapshot.Status.Version)
	}
	if slices.Sort(versions); len(versions) != 3 || versions[1] != "v1.33.1" || s.cluster("canary").Status.Version != "v1.35.0" {
		t.Errorf("the canary went from %v to %s", versions, s.cluster("canary").Status.Version)
	}
	schedule, err := s.Schedule(t.Context(), "standard")
	s.Must(err)
	s.says(schedule.Steps[1], "default/shop", "Paused", "v1.33.1", "v1.35.0")

	s.says(s.tryTemplate(at("v1.32.0")), "default/canary", "cannot go back", "rollout undo")
	s.says(s.steer(api.RolloutUndo).Notes, "keep their version: default/canary")
	s.awaitRollout(api.ReasonReady)
	if canary, _ := s.AwaitReason("canary", api.ReasonReady); canary.Status.Version != "v1.35.0" || s.cluster("shop").InEffect().Version != "v1.32.0" {
		t.Errorf("after the undo the canary runs %s, and shop is to run %s", canary.Status.Version, s.cluster("shop").InEffect().Version)
	}
	// The old file may be applied again, and changed.
	s.Must(s.tryTemplate(strings.Replace(at("v1.32.0"), "controlPlane", "backup: {keep: 3}, controlPlane", 1)))
	s.awaitRollout(api.ReasonPaused)
	s.steer(api.RolloutResume, "default/shop")
	s.says(s.awaitRollout(api.ReasonReady), "without default/shop")
	s.PatchSpec("shop", `{"paused": false}`)
	s.Eventually("shop catches up", func() error { return wantEqual(s.cluster("shop").InEffect().Backup.Keep, 3) })
}

func wantEqual[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func TestWindowsHoldBackOnlyWhatDisrupts(t *testing.T) {
	s := newFleetSite(t, 4)
	window := fmt.Sprintf(`maintenance: {window: {days: [%s], from: "02:00", to: "03:00"}}`, api.Weekdays[(time.Now().UTC().Weekday()+3)%7])
	with := func(workers int, more string) string {
		return fmt.Sprintf("cluster: {controlPlane: {count: 1}, workers: [{name: general, count: %d}], %s, %s}", workers, window, more)
	}
	s.Must(s.tryTemplate(with(1, "")))
	s.Must(s.tryCluster("shop", "template: standard"))
	s.AwaitReason("shop", api.ReasonReady)
	s.Must(s.tryTemplate(with(2, "")))
	s.awaitRollout(api.ReasonReady)

	s.Must(s.tryTemplate(with(2, "extraArgs: {kubelet: {v: '2'}}")))
	s.says(s.awaitRollout(api.ReasonWaitingForWindow), "default/shop", "02:00 UTC")
	s.PatchSpec("shop", `{"rollout": {"reboot": "now"}}`)
	_, message := s.AwaitReason("shop", api.ReasonWaitingForWindow)
	s.says(message, "rebooting, 0 of 3 hosts done", "openUntil")
	s.awaitKstatus(clustersIn("default")+"/shop", status.InProgressStatus)

	s.Must(s.ReplaceHost(t.Context(), "h3"))
	s.AwaitPhase("h3", api.HostAvailable)
	_, err := s.RotateAuthority(t.Context(), "default", "shop", api.RotateRequest{})
	s.Must(err)
	s.Eventually("the CA is replaced", func() error {
		return wantEqual(meta.IsStatusConditionTrue(s.cluster("shop").Status.Conditions, api.ClusterAuthorityRotated), true)
	})
	_, message = s.AwaitReason("shop", api.ReasonWaitingForWindow)
	s.says(message, "1 of 3 hosts done")

	s.PatchSpec("shop", fmt.Sprintf(`{"maintenance": {"openUntil": %q}}`, time.Now().Add(time.Hour).Format(time.RFC3339)))
	s.awaitRollout(api.ReasonReady)
	s.AwaitReason("shop", api.ReasonReady)
}

func TestWhatTemplatesRefuse(t *testing.T) {
	s := newFleetSite(t, 3)
	const base = "cluster: {controlPlane: {count: 1}, workers: [{name: general, count: 1}], extraArgs: {apiServer: {token-x: hunter2}}, %s}, locked: [%s]"
	s.Must(s.tryCluster("shop", "template: standard, deletionProtection: true, metrics: none"))
	_, message := s.AwaitReason("shop", api.ReasonNoTemplate)
	s.says(message, `there is no template "standard"`)
	s.Must(s.tryTemplate(fmt.Sprintf(base, "", "controlPlane")))
	s.AwaitReason("shop", api.ReasonReady)

	for spec, want := range map[string]string{
		"template: standard, controlPlane: {count: 3}":                      "locks spec.controlPlane.count",
		"template: standard, workers: [{name: genral}]":                     `gives group "genral" no hosts`,
		"template: standard, manifests: [{secret: add-ons@x}]":              "is no name of a Secret",
		"template: standard, workers: [{name: a, count: 1000}]":             "with the fields of template standard",
		"workers: [{name: general, count: 1}]":                              "controlPlane.count",
		"template: standard, serviceAccounts: {publishAt: 'https://u:p@a'}": "publishAt",
	} {
		s.says(s.tryCluster("other", spec), want)
	}
	s.says(s.tryCluster("shop", "template: other, deletionProtection: true"), `template "other" is missing`)
	s.says(s.ClusterTemplates().Delete(t.Context(), "standard", metav1.DeleteOptions{}), "these clusters use it: default/shop")
	s.says(s.tryTemplate(fmt.Sprintf(base, "network: {cni: none}", "")), "default/shop", "spec.network.cni")
	s.says(s.tryTemplate(fmt.Sprintf(base, "", "metrics")), "default/shop", "it sets metrics, which would be locked")
	s.says(s.tryTemplate("cluster: {controlPlane: {count: 1}}"), "default/shop", "deletionProtection")
	s.says(s.tryTemplate("cluster: {controlPlane: {count: 1}, workers: [{name: general}]}"), "spec.cluster.workers[0].count")

	s.Must(s.tryTemplate(fmt.Sprintf(base, "manifests: [{secret: add-ons}]", "")))
	s.says(s.awaitRollout(api.ReasonSecretMissing), `Secret "add-ons"`)
	s.putAddOn("good")
	s.awaitRollout(api.ReasonReady)
	s.says(s.Secrets("default").Delete(t.Context(), "add-ons", metav1.DeleteOptions{}), "clustertemplate/standard")
	_, err := s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	s.says(err, "could change the Secrets of template")

	for name, templates := range map[string][]string{"bank": {"standard"}, "blog": {"other"}} {
		_, err = s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.TenantSpec{Templates: templates}}, metav1.CreateOptions{})
		s.Must(err)
	}
	bank, blog := visitAsTenant(s.Site, "bank"), visitAsTenant(s.Site, "blog")
	s.says(bank.expect(http.StatusForbidden, "POST", clustersIn("bank"), `{"metadata": {"name": "a"}, "spec": {"controlPlane": {"count": 1}}}`), "one of standard")
	bank.expect(http.StatusCreated, "POST", clustersIn("bank"), `{"metadata": {"name": "a"}, "spec": {"template": "standard"}}`)
	bank.expect(http.StatusForbidden, "PATCH", clustersIn("bank")+"/a", `{"spec": {"template": null, "controlPlane": {"count": 1}}}`)
	blog.expect(http.StatusNotFound, "GET", standardPath, "")
	blog.expect(http.StatusForbidden, "POST", api.ActionPrefix+"/plan", `{"clusters": [{"metadata": {"namespace": "blog", "name": "a"}, "spec": {"template": "standard"}}]}`)
	wantNone(t, bank.expect(http.StatusOK, "GET", standardPath, ""), "conditions", "default/shop")
	viewer := visitWithToken(s.Site, s.First, tokenFor(s.Site, api.RoleViewer, "").Token)
	wantNone(t, viewer.expect(http.StatusOK, "GET", standardPath, "")+viewer.expect(http.StatusOK, "GET", clustersIn("default")+"/shop", ""), "hunter2")
}

func TestAZeroOverridesATemplateHoweverItIsWritten(t *testing.T) {
	s := newFleetSite(t, 0)
	s.Must(s.tryTemplate("cluster: {controlPlane: {count: 1, standby: 1}, workers: [{name: general, count: 2}]}"))
	s.awaitRollout(api.ReasonReady)
	admin, path := visit(s.Site, adminConfig(s.Site, s.First)), clustersIn("default")+"/shop"
	want := func(after string, standby, workers int32) {
		t.Helper()
		if spec := s.cluster("shop").InEffect(); spec.ControlPlane.Standby != standby || spec.Workers[0].Count != workers {
			t.Errorf("after %s there are %d standbys and %d workers, want %d and %d", after, spec.ControlPlane.Standby, spec.Workers[0].Count, standby, workers)
		}
	}
	s.Must(s.tryCluster("shop", "template: standard, controlPlane: {standby: 0}, workers: [{name: general, nodeLabels: {a: b}}]"))
	want("an apply", 0, 2)
	cluster, err := s.Clusters("default").Get(t.Context(), "shop", metav1.GetOptions{})
	s.Must(err)
	cluster.ResourceVersion, cluster.Spec.Metrics = "", api.ProviderNone
	_, err = s.Clusters("default").Update(t.Context(), cluster, metav1.UpdateOptions{})
	s.Must(err)
	want("a typed client's update", 0, 2)
	_, err = s.Clusters("default").Patch(t.Context(), "shop", types.StrategicMergePatchType, []byte(`{"spec": {"workers": [{"name": "general", "count": 0}]}}`), metav1.PatchOptions{})
	s.Must(err)
	want("a patch", 0, 0)
	admin.expect(http.StatusOK, "PATCH", path+"?fieldManager=other", "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop, labels: {a: b}}}")
	want("another's apply", 0, 0)
	s.Must(s.tryCluster("shop", "template: standard, workers: [{name: general, nodeLabels: {a: b}}]"))
	want("an apply that leaves its own out", 1, 0)
	admin.expect(http.StatusOK, "PATCH", path, `{"spec": {"workers": null}}`)
	want("a patch that removes it", 1, 2)
}

func TestADeletedClusterComesBackWithoutItsTemplate(t *testing.T) {
	s := newFleetSite(t, 1)
	s.putAddOn("good")
	s.Must(s.tryTemplate(withAddOn))
	s.Must(s.tryCluster("shop", "template: standard"))
	s.AwaitReason("shop", api.ReasonReady)
	s.DeleteCluster("shop")
	s.Must(s.ClusterTemplates().Delete(t.Context(), "standard", metav1.DeleteOptions{}))
	s.Must(s.Secrets("default").Delete(t.Context(), "add-ons", metav1.DeleteOptions{}))

	// Revisions and copies are pruned once they are old.
	s.Edit(func(tx *store.Tx) error {
		for _, kind := range []*store.Kind{record.TemplateRevisions.Kind, record.TemplateSecrets.Kind} {
			for _, object := range slices.Collect(tx.Scan(kind, "", "")) {
				var aged store.Object
				switch object := object.(type) {
				case *corev1.Secret:
					aged = new(*object)
				case *record.TemplateRevision:
					aged = new(*object)
				}
				aged.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-time.Hour)))
				if _, err := tx.Put(kind, aged); err != nil {
					return err
				}
			}
		}
		return nil
	})
	s.Eventually("nothing is left of the template", func() error {
		view := s.Records()
		return wantEqual(len(slices.Collect(record.TemplateRevisions.All(view)))+len(slices.Collect(record.TemplateSecrets.All(view)))+len(slices.Collect(record.TemplateRollouts.All(view))), 0)
	})
	bringBack(s.Site, "")
	if s.AwaitReason("shop", api.ReasonReady); s.addOnOf("shop") != "good" {
		t.Errorf("it has %q", s.addOnOf("shop"))
	}
	s.PatchSpec("shop", `{"metrics": "none"}`)
	s.AwaitReason("shop", api.ReasonReady)
}

func TestKstatusNeverTakesAChangeForFinishedAndFailsABlockedOne(t *testing.T) {
	s := newFleetSite(t, 1)
	admin := visit(s.Site, adminConfig(s.Site, s.First))
	inProgress := func(code int, method, path, body string) {
		t.Helper()
		if got := s.kstatus(admin.expect(code, method, path, body)); got != status.InProgressStatus {
			t.Errorf("the answer to %s %s is %s", method, path, got)
		}
	}
	apps := siteAPI + "/namespaces/default/apps"
	inProgress(http.StatusCreated, "POST", siteAPI+"/clustertemplates", `{"metadata": {"name": "standard"}, "spec": {"cluster": {"controlPlane": {"count": 1}}}}`)
	inProgress(http.StatusCreated, "POST", clustersIn("default"), `{"metadata": {"name": "shop"}, "spec": {"template": "standard"}}`)
	inProgress(http.StatusCreated, "POST", apps, `{"metadata": {"name": "web"}, "spec": {"cluster": "shop", "containers": [{"name": "web", "image": "web"}]}}`)
	for _, path := range []string{standardPath, clustersIn("default") + "/shop", apps + "/web"} {
		s.awaitKstatus(path, status.CurrentStatus)
	}
	s.says(admin.expect(http.StatusOK, "PATCH", apps+"/web/scale", `{"spec": {"replicas": 3}}`), `"kind":"Scale"`)
	admin.expect(http.StatusUnprocessableEntity, "PATCH", apps+"/web/scale", `{"spec": {"replicas": -1}}`)
	admin.expect(http.StatusConflict, "PUT", apps+"/web/scale", `{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web", "resourceVersion": "2"}}`)
	s.awaitKstatus(apps+"/web", status.CurrentStatus)
	s.says(admin.expect(http.StatusOK, "GET", apps+"/web/scale", ""), `"status":{"replicas":3}`)

	inProgress(http.StatusOK, "PATCH", clustersIn("default")+"/shop", `{"spec": {"controlPlane": {"count": 3}}}`)
	s.awaitKstatus(clustersIn("default")+"/shop", status.FailedStatus)
	inProgress(http.StatusOK, "PATCH", clustersIn("default")+"/shop", `{"spec": {"controlPlane": null}}`)
	s.awaitKstatus(clustersIn("default")+"/shop", status.CurrentStatus)
}
