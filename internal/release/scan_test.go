package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/testenv"
)

func TestScanNamesEveryFault(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"etcd":           program("etcd", "amd64"),
		"bin/etcd":       program("another etcd", "amd64"),
		"kubelet":        []byte("<html>Please log in</html>"),
		"kube-proxy":     program("kube-proxy", "amd64")[:125],
		"kube-scheduler": program("kube-scheduler", "riscv64"),
	} {
		if err := durable.Write(filepath.Join(dir, name), content, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Scan(dir)
	for _, want := range []string{"are both etcd", "kubelet is not a whole Linux program", "kube-proxy is cut short", "EM_RISCV", "lacks kube-apiserver"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

func TestVersionIsTheRealKubelets(t *testing.T) {
	dir := DefaultDir
	if other := os.Getenv("MUSTER_RELEASE"); other != "" {
		dir = other
	}
	testenv.Need(t, filepath.Join(dir, "kubelet"))
	files, err := Scan(dir)
	if err != nil {
		t.Fatal(err)
	}
	if version, err := Version(t.Context(), files, ""); version != DefaultVersion {
		t.Errorf("got %q, %v; `make tools` and DefaultVersion must agree", version, err)
	}
	if _, err := Version(t.Context(), files, "v1.20.0"); err == nil {
		t.Error("a wrong version was accepted")
	}
}
