package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
)

// oldKeys is what a cluster has made with its keys before a rotation.
type oldKeys struct {
	requested, legacy, encryption string
}

func (c *trustLab) useKeys() oldKeys {
	c.k.kubectl("create", "serviceaccount", "robot")
	c.k.feed(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: before}, immutable: true, stringData: {a: b}}`).kubectl("apply", "-f", "-")
	old := oldKeys{requested: c.k.kubectl("create", "token", "robot"), legacy: c.workingLegacyToken(), encryption: c.encryptionKeys()[0]}
	if !c.admits(old.requested) {
		c.t.Fatal("a new token is refused")
	}
	return old
}

func (c *trustLab) encryptionKeys() []string {
	return regexp.MustCompile(`[\w+/]{43}=`).FindAllString(c.on(c.plane, "cat "+nodeDir+"/conf/encryption.json"), -1)
}

func (c *trustLab) admits(token string) bool {
	c.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.muster("kubeconfig", "shop", "--ttl", "1m")))
	c.ok(err)
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().TokenReviews().Create(c.t.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	c.ok(err)
	return review.Status.Authenticated
}

func (c *trustLab) workingLegacyToken() (token string) {
	c.t.Helper()
	eventually(c.t, "the Secret robot has a token that works", func() error {
		decoded, err := base64.StdEncoding.DecodeString(c.k.tryKubectl("get", "secret", "robot", "-o", "jsonpath={.data.token}").stdout)
		if token = string(decoded); token == "" || !c.admits(token) {
			return fmt.Errorf("it has %d bytes, which do not work", len(token))
		}
		return err
	})
	return token
}

// hasLeft checks that nothing is signed or encrypted with the old keys, and that these Secrets can be read.
func (c *trustLab) hasLeft(old oldKeys, secrets ...string) {
	c.t.Helper()
	c.workingLegacyToken()
	if c.admits(old.requested) || c.admits(old.legacy) {
		c.t.Error("a token of the old key is admitted")
	}
	if !c.admits(c.k.kubectl("create", "token", "robot")) {
		c.t.Error("a new token is refused")
	}
	if c.encryptionKeys()[0] == old.encryption {
		c.t.Error("the old key encrypts Secrets")
	}
	c.k.kubectl("get", "secrets", "--all-namespaces")
	for _, name := range secrets {
		c.ok(same(c.k.kubectl("get", "secret", name, "-o", "jsonpath={.data.a}"), "Yg=="))
	}
}

// hasDropped is hasLeft for API servers that have started with the new key alone, and so read every Secret in etcd with that.
func (c *trustLab) hasDropped(old oldKeys, secrets ...string) {
	c.t.Helper()
	if keys := c.encryptionKeys(); len(keys) != 1 {
		c.t.Errorf("the API server has %d keys for Secrets", len(keys))
	}
	c.hasLeft(old, secrets...)
}

func (c *trustLab) snapshot() string {
	c.muster("backup", "--cluster", "shop")
	names := strings.Fields(c.muster("get", "snapshots", "-o", `jsonpath={.items[?(@.status.cause=="Requested")].metadata.name}`))
	return names[len(names)-1]
}

func TestKeysAndRevocationsAreNotUndone(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 1, "--heartbeat", "2s")
	l.apply(planesOnly("shop", 1), "--wait", "--timeout", "4m")
	c := &trustLab{lab: l, k: l.tenant("shop"), plane: l.hostsOf("shop", api.ControlPlaneGroup)[0]}
	old, before := c.useKeys(), c.snapshot()
	var early, late, lost shell
	areRefused := func() {
		t.Helper()
		c.k.kubectl("get", "nodes")
		for _, revoked := range []shell{early, late, lost} {
			says(t, "this kubeconfig was revoked", func() result {
				r := revoked.tryKubectl("get", "--raw", "/api/v1/nodes")
				if r.err() == nil {
					t.Fatal("a revoked kubeconfig works")
				}
				return result{stdout: r.stderr}
			})
		}
	}

	t.step("a rotation leaves nothing to the old keys", func() {
		c.muster("rotate", "ca", "shop", "--end-kubeconfigs", "--timeout", "8m")
		c.k = l.tenant("shop")
		c.hasDropped(old, "before")
	})

	t.step("a restore of the site, on a host without a seal, revives no kubeconfig", func() {
		early = l.tenant("shop", "--user", "ann", "--group", "muster:admins")
		l.backUpSite("site")
		late = l.tenant("shop", "--user", "ann", "--group", "muster:admins")
		lost = l.tenant("shop", "--user", "bob", "--group", "muster:admins")
		c.muster("kubeconfig", "shop", "--revoke", "all", "--user", "ann")
		c.on(c.plane, "cd "+nodeDir+"/..; systemctl stop muster-agent; rm escrow.json; mkdir escrow.json; systemctl start muster-agent")
		l.restoreSite("site")
		l.awaitOutput("ChangedCluster default/shop", "restore", "review")
		c.muster("restore", "resume")
		eventually(t, "the cluster is accepted", func() error { return c.tryMuster("restore", "accept", "cluster", "shop").err() })
		l.awaitOutput("revoked", "kubeconfig", "shop", "--list")
		lost.kubectl("get", "nodes")
		c.muster("kubeconfig", "shop", "--revoke", "all")
		c.k = l.tenant("shop")
		areRefused()
	})

	t.step("nor does a snapshot from before it all, which brings back no key either", func() {
		c.muster("restore", "--cluster", "shop", "--snapshot", before, "--wait")
		c.hasLeft(old, "before")
		areRefused()
	})
}
