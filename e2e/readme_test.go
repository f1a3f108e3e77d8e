package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manual"
	"github.com/muster/muster/internal/testenv"
)

// apart runs a script with a /var/tmp of its own, so that a lab of the user's is left alone, and takes the script's lab down.
const apart = `cd "$1" && mount --bind tmp /var/tmp || exit
timeout 280 bash -eux -o pipefail script
status=$?
[ $status = 0 ] || bin/muster get hosts,clusters,apps -o wide --config /var/tmp/muster-lab/admin.kubeconfig --request-timeout 5s >&2
bin/muster lab down && exit $status`

func TestTheReadmeWorksAsWritten(t *testing.T) {
	needRealLab(t)
	testenv.Need(t, "sudo", "curl", "unshare")
	s, dir := newShell(t), t.TempDir()
	pages, err := manual.Pages("..")
	if err != nil {
		t.Fatal(err)
	}
	readme := pages["README.md"]
	scripts := slices.DeleteFunc(manual.Blocks(readme, "sh"), func(block string) bool { return !strings.Contains(block, "muster lab up") })
	manifests, savedAs := manual.Blocks(readme, "yaml"), regexp.MustCompile("as `(\\w+\\.yaml)`").FindStringSubmatch(readme)
	if len(scripts) != 1 || len(manifests) == 0 || savedAs == nil {
		t.Fatal("README.md should have a manifest, a name to save it as, and one block of commands that starts a lab")
	}
	// The one line that is added takes real programs' logs while there are some.
	script := regexp.MustCompile(`(?m)^.*muster lab down`).ReplaceAllString(scripts[0], "bin/muster support-bundle >&2\n$0")
	for name, content := range map[string]string{"script": "PS4='+ ${SECONDS}s '\n" + script, savedAs[1]: manifests[0]} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.must(s.try("sh", "-ec", `cd "$1"; mkdir bin tmp; ln -s "$2" bin/muster`, "sh", dir, musterPath))

	ran := s.try("unshare", "--mount", "sh", "-c", apart, "sh", dir)
	answer := s.must(ran)
	t.Log(ran.stderr)
	if !regexp.MustCompile(`(?m)^web-\w+-\w+$`).MatchString(answer) {
		t.Errorf("want a pod's name from curl, got:\n%s", answer)
	}
	s.says(s.must(s.try("cat", filepath.Join(dir, "shop.kubeconfig"))), "server: https://")
	bundle := filepath.Join(dir, "muster-support.tar.gz")
	s.says(s.must(s.try("tar", "tf", bundle)), "/etcd.log", "/kube-apiserver.log", "/kubelet.log", "/gateway.log")
	s.says(s.must(s.try("tar", "xOf", bundle, "--wildcards", "*/etcd.log")), `"level":"info"`)
}
