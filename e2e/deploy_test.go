package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/release/imagearchive"
)

// musterImage runs as the image of `make dist` does.
func musterImage() ([]byte, error) {
	program, err := os.ReadFile(musterPath)
	if err != nil {
		return nil, err
	}
	return imagearchive.Image{
		Name:    "localhost/muster:local",
		Config:  imagearchive.Config{User: "65532:65532", Env: []string{"PATH=/usr/bin"}, Entrypoint: []string{"/usr/bin/muster"}},
		Entries: []imagearchive.Entry{imagearchive.File("usr/bin/muster", 0o755, program)},
	}.Archive()
}

// It follows docs/tasks/run-managers.md. The stores run on this machine's end of the lab's network.
func TestTheManifestsRunManagersOnACluster(t *testing.T) {
	onlyInSoak(t)
	l := realLab(t, 1)
	image, err := musterImage()
	if err = errors.Join(err, os.WriteFile(filepath.Join(l.dir, "data/machines/h1/etc/muster/images/muster.tar"), image, 0o644)); err != nil {
		t.Fatal(err)
	}
	l.apply(planesOnly("home", 1), "--wait")
	node := l.host("h1").Status.Address
	for _, program := range []string{kvtest.OldEtcd, kvtest.Consul} {
		t.Run(filepath.Base(program), func(t *testing.T) {
			l := *l
			l.t = t
			l.runManifests(kvtest.New(t, program, []netip.Addr{l.thisMachine()}).Start(), node)
		})
	}
}

func (l *lab) runManifests(store *kvtest.Store, node string) {
	home, dir := l.tenant("home"), l.t.TempDir()
	inMuster := func(args ...string) string {
		return home.kubectl(append([]string{"--namespace", "muster"}, args...)...)
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	overlay, kubeconfig := filepath.Join(dir, store.Scheme), filepath.Join(dir, "admin.kubeconfig")
	l.ok(os.CopyFS(dir, os.DirFS("../deploy/kubernetes")))
	l.must(l.try("sed", "-i", "-e", "s|^MUSTER_STORE=.*|MUSTER_STORE="+store.Remote("muster").String()+"|", "-e", "s|muster.example.com|"+node+"|", overlay+"/settings.env"))
	home.kubectl("create", "namespace", "muster")
	home.kubectl("label", "namespace", "muster", "pod-security.kubernetes.io/enforce=restricted")
	inMuster("create", "secret", "generic", "muster", "--from-literal", "encryption.key="+base64.StdEncoding.EncodeToString(key))
	defer func() {
		if l.t.Failed() {
			l.t.Log(home.tryKubectl("-n", "muster", "describe", "pods"), home.tryKubectl("-n", "muster", "logs", "--prefix", "-l", "app.kubernetes.io/name=muster"))
		}
		home.kubectl("delete", "--wait=false", "-k", overlay)
		home.kubectl("delete", "namespace", "muster")
	}()
	home.kubectl("apply", "-k", overlay)
	inMuster("rollout", "status", "--timeout", "2m", "statefulset/muster")
	inMuster("rollout", "status", "--timeout", "2m", "deployment/muster-front-door")
	config := inMuster("exec", "muster-0", "--", "muster", "server", "kubeconfig", "--server", "https://"+node+":32443")
	l.ok(os.WriteFile(kubeconfig, []byte(config), 0o600))
	door, err := client.FromKubeconfig(kubeconfig)
	l.ok(err)
	site, replicas := l.with("MUSTER_CONFIG="+kubeconfig), []string{"muster-0", "muster-1", "muster-2"}
	l.awaitMembers(door, 0, replicas...)
	site.feed(planesOnly("a", 1)+planesOnly("b", 1)+planesOnly("c", 1)).muster("apply", "-f", "-")
	old := l.awaitMembers(door, 3, replicas...)

	l.t.Log("every replica goes at once, and each comes back with its files and a new address")
	const backups = "ls /var/lib/muster/volumes/pvc-*/backups/*-scheduled-*.backup"
	before := l.on("h1", backups)
	inMuster("delete", "pods", "-l", "app.kubernetes.io/component=manager")
	eventually(l.t, "the replicas are new", func() error {
		for i, member := range l.awaitMembers(door, 3, replicas...) {
			if member.UID == old[i].UID {
				return fmt.Errorf("%s is not", member.Name)
			}
		}
		return nil
	})

	l.says(l.on("h1", backups), strings.Fields(before)...)

	l.t.Log("scaling down needs no replacement")
	inMuster("scale", "statefulset/muster", "--replicas", "1")
	l.awaitMembers(door, 3, "muster-0")
	if clusters := site.muster("get", "clusters", "-o", "name"); strings.Count(clusters, "cluster") != 3 {
		l.t.Errorf("the clusters are %s", clusters)
	}
}
