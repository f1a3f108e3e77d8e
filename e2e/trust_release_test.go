package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRotationsAndRevocationsUnderTheReleasesAgents(whole *testing.T) {
	t := newStory(whole)
	onlyInSoak(t)
	needRealLab(t)
	s := &releasedSite{lab: newLab(t), released: releasedMuster(t)}
	awaitWords := func(words string) {
		t.Helper()
		s.awaitOutput(words, "get", "cluster", "shop", "-o", "jsonpath={.status.conditions}")
	}
	s.old(s.shell, "lab", "up", "--hosts", "1")
	s.old(s.feed(planesOnly("shop", 1)), "apply", "-f", "-", "--wait")
	s.old(s.shell, "kubeconfig", "shop")
	var c *trustLab
	var old oldKeys
	var revoked shell

	t.step("a rotation that the release began finishes", func() {
		s.old(s.shell, "rotate", "ca", "shop", "--wait=false")
		s.upgradeManager("m1")
		s.awaitFormat("m1", "format 2")
		awaitWords("step 3 of 4")
		s.muster("kubeconfig", "shop", "--revoke", "old")
		awaitWords("It has kept its keys")
	})

	t.step("the next one waits for new agents", func() {
		c = &trustLab{lab: s.lab, k: s.tenant("shop"), plane: "h1"}
		old = c.useKeys()
		s.muster("rotate", "ca", "shop", "--end-kubeconfigs", "--wait=false")
		awaitWords("The rotation waits for an administrator to run `muster upgrade agents`")
		s.awaitOutput("4", "get", "host", "h1", "-o", "jsonpath={.status.certificates.stage}")
	})

	t.step("after a restore, an agent that cannot say what it denies gets no plan", func() {
		revoked = s.tenant("shop", "--user", "ann", "--group", "muster:admins")
		s.backUpSite("site")
		s.muster("kubeconfig", "shop", "--revoke", "all", "--user", "ann")
		s.restoreSite("site")
		door := s.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
		eventually(t, "the manager's new kubeconfig works", func() error {
			s.ok(os.WriteFile(filepath.Join(s.dir, "admin.kubeconfig"), []byte(s.on("m1", "muster server kubeconfig --server "+door)), 0o600))
			return s.tryMuster("check").err()
		})
		s.muster("restore", "resume")
		eventually(t, "the cluster is accepted", func() error { return s.tryMuster("restore", "accept", "cluster", "shop").err() })
		awaitWords("It gets no new plan until")
		s.refused(revoked.tryKubectl("get", "--raw", "/api/v1/nodes"), 1, "this kubeconfig was revoked")
	})

	t.step("the upgrade brings the revocation back, and lets the rotation finish", func() {
		s.muster("upgrade", "agents", "--timeout", "4m")
		s.awaitOutput("revoked", "kubeconfig", "shop", "--list")
		awaitWords("only its new CAs and keys")
		c.k = s.tenant("shop")
		c.hasDropped(old, "before")
		s.refused(revoked.tryKubectl("get", "--raw", "/api/v1/nodes"), 1, "this kubeconfig was revoked")
	})
}
