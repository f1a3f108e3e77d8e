package export

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) object {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestCleaningKeepsWhatTheTenantChose(t *testing.T) {
	for name, c := range map[string]struct{ live, want string }{
		"one chosen node port": {
			`{apiVersion: v1, kind: Service, metadata: {name: a, uid: u, managedFields: [{manager: kubectl, fieldsType: FieldsV1,
  fieldsV1: {"f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:nodePort": {}}}}}}]},
  spec: {clusterIP: 10.96.0.9, ipFamilies: [IPv4], ports: [{port: 80, protocol: TCP, nodePort: 30080}, {port: 81, protocol: TCP, nodePort: 31234}]}, status: {}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80, protocol: TCP, nodePort: 30080}, {port: 81, protocol: TCP}]}}`,
		},
		"a headless Service": {
			`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None, clusterIPs: [None]}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None}}`,
		},
		"a Job": {
			`{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {selector: {}, template: {metadata: {labels: {controller-uid: u, mine: b}}}}}`,
			`{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {metadata: {labels: {mine: b}}}}}`,
		},
		"a bound claim": {
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, annotations: {pv.kubernetes.io/bound-by-controller: "yes", mine: b}}, spec: {volumeName: v}}`,
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, annotations: {mine: b}}, spec: {}}`,
		},
		"another group's Service": {
			`{apiVersion: example.com/v1, kind: Service, metadata: {name: a, resourceVersion: "7"}, spec: {clusterIP: mine}}`,
			`{apiVersion: example.com/v1, kind: Service, metadata: {name: a}, spec: {clusterIP: mine}}`,
		},
	} {
		got := parse(t, c.live)
		if clean(got); !reflect.DeepEqual(got, parse(t, c.want)) {
			t.Errorf("%s became %v", name, got.Object)
		}
	}
}

func TestWhatCountsAsGenerated(t *testing.T) {
	for text, want := range map[string]bool{
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}}`:                                                  false,
		`{apiVersion: v1, kind: Pod, metadata: {ownerReferences: [{controller: true}]}}`:                       true,
		`{apiVersion: v1, kind: Pod, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`:                   true,
		`{apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Complete, status: "True"}]}}`:          true,
		`{apiVersion: v1, kind: Endpoints, metadata: {managedFields: [{manager: kube-controller-manager}]}}`:   true,
		`{apiVersion: v1, kind: Endpoints, metadata: {managedFields: [{manager: kubectl}]}}`:                   false,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`:                                    true,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, managedFields: [{manager: helm}]}}`:  false,
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: a-token}}`: true,
	} {
		if got := isGenerated(parse(t, text)); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
