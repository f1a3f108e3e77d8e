package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
)

// The lab has no image with a Kubernetes client, so this test binary is also the program of a pod.
func init() {
	if os.Getenv("MUSTER_E2E_POD") == "" {
		return
	}
	config, err := rest.InClusterConfig()
	if err == nil {
		// Like most programs, it reads ca.crt once.
		err = rest.LoadTLSFiles(config)
		config.CAFile = ""
	}
	if err == nil {
		err = keepCalling(context.Background(), config, func(err error) { fmt.Println("request:", err) })
	}
	fmt.Println(err)
	os.Exit(1)
}

// keepCalling reads from the API ten times a second for up to 30 minutes, in turn on a kept connection and a new one.
func keepCalling(ctx context.Context, config *rest.Config, outcome func(error)) error {
	config.QPS, config.Timeout = -1, 30*time.Second
	kept, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	fresh, err := kubernetes.NewForConfigAndClient(config, transport)
	for i := 0; i < 9000 && err == nil && ctx.Err() == nil; i++ {
		const path = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
		outcome(kept.RESTClient().Get().AbsPath(path).Do(context.Background()).Error())
		outcome(fresh.RESTClient().Get().AbsPath(path).SetHeader("Connection", "close").Do(context.Background()).Error())
		time.Sleep(200 * time.Millisecond)
	}
	return err
}

// countFailures calls the API with a new kubeconfig until the returned function is called.
func (c *trustLab) countFailures(who string) (stop func()) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.muster("kubeconfig", "shop")))
	c.ok(err)
	ctx, cancel := context.WithCancel(c.t.Context())
	var calling sync.WaitGroup
	var outcomes []error
	calling.Go(func() { err = keepCalling(ctx, config, func(err error) { outcomes = append(outcomes, err) }) })
	return func() {
		cancel()
		calling.Wait()
		c.t.Logf("%s made %d requests", who, len(outcomes))
		if failures := errors.Join(append(outcomes, err)...); failures != nil || len(outcomes) == 0 {
			c.t.Errorf("requests of %s failed:\n%v", who, failures)
		}
	}
}

func (c *trustLab) startCallingPod() {
	self, err := os.ReadFile("/proc/self/exe")
	if err == nil {
		err = os.WriteFile(filepath.Join(c.dir, "data", "machines", c.worker, "var", "tmp", "caller"), self, 0o755)
	}
	c.ok(err)
	c.k.kubectl("create", "rolebinding", "caller", "--clusterrole", "view", "--serviceaccount", "default:default")
	says(c.t, "yes", func() result {
		return c.k.tryKubectl("auth", "can-i", "get", "configmaps", "--as", "system:serviceaccount:default:default")
	})
	c.k.createEventually(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: caller}, spec: {nodeName: %s, restartPolicy: Never,
		volumes: [{name: program, hostPath: {path: /var/tmp/caller}}],
		containers: [{name: caller, image: "localhost/busybox:lab", command: [/caller], env: [{name: MUSTER_E2E_POD, value: "1"}],
			volumeMounts: [{name: program, mountPath: /caller}]}]}}`, c.worker))
	says(c.t, "request: <nil>", func() result { return c.k.tryKubectl("logs", "caller") })
}

func TestRotateAuthority(whole *testing.T) {
	t := newStory(whole)
	onlyInSoak(t)
	l := realLab(t, 4, "--heartbeat", "2s")
	l.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 3}, workers: [{name: general, count: 1}]}}`, "--wait", "--timeout", "4m")
	c := &trustLab{lab: l, k: l.tenant("shop"), plane: l.hostsOf("shop", api.ControlPlaneGroup)[0], worker: l.hostsOf("shop", "general")[0]}
	const keys = "cd " + nodeDir + "/pki; sha256sum *.crt *.key"
	before, files := c.certificates(), c.on(c.plane, keys)
	c.on(c.plane, "cp -r "+nodeDir+"/pki /var/tmp/stolen")
	c.startCallingPod()
	oldKeys, snapshotBefore := c.useKeys(), c.snapshot()
	old, stopOld := c.k, c.countFailures("a kubeconfig of the old CA")
	var stopNew func()
	var snapshotDuring string

	t.step("the rotation goes on after the manager and an agent are killed in the middle of it", func() {
		c.muster("rotate", "ca", "shop", "--wait=false")
		c.k = l.tenant("shop")
		stopNew = c.countFailures("a kubeconfig of the new CA")
		c.on(c.plane, "systemctl kill -s KILL muster-agent")
		for _, reason := range []string{api.ReasonAcceptingKeys, api.ReasonSwitchingKeys, api.ReasonRestartingPrograms} {
			c.muster("wait", "cluster/shop", "--for", `jsonpath={.status.conditions[?(@.type=="AuthorityRotated")].reason}=`+reason, "--timeout", "8m")
		}
		c.k.kubectl("create", "secret", "generic", "during", "--from-literal", "a=b")
		snapshotDuring = c.snapshot()
		c.muster("lab", "kill", "m1")
		c.muster("lab", "start", "m1")
		eventually(t, "the manager is back", func() error { return c.tryMuster("get", "hosts").err() })
		followed := c.tryMuster("rotate", "ca", "shop")
		t.Log(followed.stderr)
		c.says(c.must(followed), "still admits the old one's kubeconfigs")
	})

	t.step("it finishes once the old kubeconfigs are revoked", func() {
		stopOld()
		c.hasDropped(oldKeys, "before", "during")
		c.muster("kubeconfig", "shop", "--revoke", "old")
		c.muster("wait", "cluster/shop", "--for", "condition="+api.ClusterAuthorityRotated, "--timeout", "3m")
		c.muster("wait", "cluster/shop", "--for", "condition="+api.ClusterRolledOut, "--timeout", "3m")
		c.servesANewApp()
		stopNew()
		calls := c.k.kubectl("logs", "caller") + "\n"
		t.Logf("the pod made %d requests", strings.Count(calls, "\n"))
		if failed := strings.ReplaceAll(calls, "request: <nil>\n", ""); failed != "" {
			t.Errorf("requests of the pod failed:\n%s", failed)
		}
		if phase := c.k.kubectl("get", "pod", "caller", "-o", "jsonpath={.status.phase}"); phase != "Running" {
			t.Errorf("the pod is %s", phase)
		}
	})

	t.step("nothing of the old CAs opens anything", func() {
		if c.certificates().Authority == before.Authority {
			t.Error("the status names the old CA")
		}
		for line := range strings.Lines(c.on(c.plane, keys)) {
			if strings.Contains(files, line[:64]) {
				t.Errorf("%s is as it was", line)
			}
		}
		c.refused(old.tryKubectl("get", "nodes"), 1, "You must be logged in")
		worker := c.host(c.worker).Status.Address
		for _, host := range l.hostsOf("shop", api.ControlPlaneGroup) {
			address := c.host(host).Status.Address
			for _, door := range []struct{ authority, identity, url string }{
				{"ca", "steward", "https://" + address + ":6443/api"}, {"ca", "steward", "https://" + worker + ":10250/pods"},
				{"etcd-ca", "etcd", etcdClientDoor(address)}, {"etcd-ca", "etcd", "https://" + address + ":2380/version"},
			} {
				call := fmt.Sprintf("curl -sSf --http1.1 --cacert %s/pki/%s.crt --cert %s.crt --key %[3]s.key %s", nodeDir, door.authority, door.identity, door.url)
				c.on(c.plane, "cd "+nodeDir+"/pki; "+call)
				if c.tryOn(c.plane, "cd /var/tmp/stolen; "+call).err() == nil {
					t.Errorf("%s admits the old certificate of %s", door.url, door.identity)
				}
			}
		}
		published, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.muster("kubeconfig", "shop")))
		if err != nil {
			t.Fatal(err)
		}
		for namespace, name := range map[string]string{"default": "kube-root-ca.crt", "kube-system": "extension-apiserver-authentication"} {
			found, err := kubernetes.NewForConfigOrDie(published).CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
			if err != nil || found.Data["ca.crt"]+found.Data["client-ca-file"] != string(published.CAData) || strings.Count(found.Data["requestheader-client-ca-file"], "BEGIN") > 1 {
				t.Errorf("ConfigMap %s has more than the new CAs: %v %v", name, found.Data, err)
			}
		}
	})

	t.step("snapshots from during, after and before the rotation restore, and bring no old key back", func() {
		snapshotAfter := c.snapshot()
		for _, snapshot := range []string{snapshotDuring, snapshotAfter} {
			c.muster("restore", "--cluster", "shop", "--snapshot", snapshot, "--wait")
			c.hasLeft(oldKeys, "before", "during")
		}
		c.muster("delete", "cluster", "shop")
		c.muster("restore", "--cluster", "shop", "--snapshot", snapshotBefore, "--wait")
		c.k, c.plane = l.tenant("shop"), l.hostsOf("shop", api.ControlPlaneGroup)[0]
		c.hasLeft(oldKeys, "before")
	})
}
