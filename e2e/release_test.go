package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testenv"
)

func TestReleaseIsAddedWholeOrNotAtAll(t *testing.T) {
	testenv.Need(t, releaseDir+"/kubelet")
	lab := simulatedLab(t, 1)
	lab.refused(lab.tryMuster("release", "add", release.DefaultVersion+"-r1", "--from", releaseDir), 1, "never changes")
	lab.says(lab.muster("release", "add", "--from", releaseDir), release.DefaultVersion+"-r2 created")
	lab.says(lab.muster("get", "releases"), "host's", release.Pinned.Etcd, release.Pinned.Containerd, release.Pinned.Runc, release.Pinned.CNI)
	lab.muster("delete", "release", release.DefaultVersion, release.DefaultVersion+"-r2")
	lab.refused(lab.tryMuster("release", "add", "v1.99.0", "--mirror", "http://mirror.invalid"), 1, "has settings for")

	// The mirror's name resolves nowhere, so only a download that honours the proxy gets as far as being cut off.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
	}))
	defer proxy.Close()
	lab.refused(lab.with("HTTP_PROXY="+proxy.URL).tryMuster("release", "add", release.DefaultVersion, "--mirror", "http://mirror.invalid"), 1, "unexpected EOF")
	if left := lab.muster("get", "releases", "-o", "name"); left != "" {
		t.Errorf("a cut-off download left %s", left)
	}

	for _, want := range []string{" created", " unchanged"} {
		if printed := lab.muster("release", "add", "--from", releaseDir); !strings.HasSuffix(printed, release.DefaultVersion+want) {
			t.Errorf("got %q, want%s", printed, want)
		}
	}
}
