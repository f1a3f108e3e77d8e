package api

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func appOf(t *testing.T, text string) *App {
	t.Helper()
	app := &App{}
	if err := yaml.UnmarshalStrict([]byte(text), app); err != nil {
		t.Fatal(err)
	}
	return app
}

func TestAnAppsFaultsComeAtOnce(t *testing.T) {
	app := appOf(t, `
metadata: {name: 1st}
spec:
  replicas: -1
  volumes: [{name: both, emptyDir: {}, hostPath: {path: relative}}]
  containers:
    - name: a
      image: busy box
      env: [{name: "A=B", value: hunter2, valueFrom: {secretKeyRef: {name: db, key: ""}}}]
      resources: {requests: {cpu: 2, ram: 1Gi}, limits: {cpu: 1}}
      volumeMounts: [{name: none, mountPath: /data}]
      ports: [{port: 80}, {port: 65536, protocol: tcp, scope: cloud}]
    - {name: a, image: busybox, ports: [{port: 80, scope: public}], readiness: {port: 0}}`)
	said := app.Validate().ToAggregate().Error()
	for _, path := range strings.Fields(`metadata.name spec.cluster spec.replicas volumes[0]: hostPath.path [0].image env[0].name env[0].value:
		secretKeyRef.key requests[cpu] "ram" volumeMounts[0].name ports[1].port ports[1].protocol ports[1].scope [1].name [1].ports[0].port readiness.port`) {
		if !strings.Contains(said, path) {
			t.Errorf("nothing about %s in %s", path, said)
		}
	}
	if strings.Contains(said, "hunter2") {
		t.Errorf("a value is repeated in %s", said)
	}
}

func TestAnAppStaysInItsClusterAndWithinItsSize(t *testing.T) {
	old := appOf(t, `{metadata: {name: web}, spec: {cluster: shop, containers: [{name: a, image: busybox, ports: [{port: 53}, {port: 53, protocol: UDP}]}]}}`)
	if errs := old.ValidateUpdate(old); len(errs) > 0 {
		t.Fatal(errs)
	}
	moved, large := old.DeepCopy(), old.DeepCopy()
	moved.Spec.Cluster, large.Spec.Containers[0].Args = "other", []string{strings.Repeat("x", maxAppBytes)}
	for field, app := range map[string]*App{"spec.cluster": moved, "spec": large} {
		if errs := app.ValidateUpdate(old); len(errs) != 1 || errs[0].Field != field {
			t.Errorf("want one error about %s, got %v", field, errs)
		}
	}
}
