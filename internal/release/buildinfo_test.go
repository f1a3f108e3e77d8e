package release

import (
	"runtime/debug"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestVersionsAreReadFromAnyKindOfBuild(t *testing.T) {
	const etcdAPI = "dep\tgo.etcd.io/etcd/api/v3\tv3.6.4\t\n"
	for text, want := range map[string]string{
		"mod\tgithub.com/opencontainers/runc\tv1.5.2+dirty\t\n":                                                "v1.5.2",
		"mod\tgithub.com/containerd/containerd\t(devel)\t\nbuild\t-ldflags=\"-X a/version.Version=v1.7.29\"\n": "v1.7.29",
		"mod\tgo.etcd.io/etcd/server/v3\t(devel)\t\n" + etcdAPI:                                                "v3.6.4",
		"mod\texample.com/other\tv0.0.0-20260101000000-1a2b3c4d5e6f\t\n" + etcdAPI:                             "",
	} {
		info, err := debug.ParseBuildInfo(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := versionIn(info); got != want {
			t.Errorf("got %q, want %q from\n%s", got, want, text)
		}
	}
	if _, err := versionsOf([]File{described("etcd", "amd64", "v3.7.4"), described("etcd", "arm64", "v3.6.4")}); err == nil {
		t.Error("two architectures may have different versions")
	}
}

func described(name, architecture, version string) File {
	file := File{Version: version}
	file.Name, file.Architecture = name, architecture
	return file
}

func TestTheLabRunsThePinnedVersions(t *testing.T) {
	testenv.Need(t, DefaultDir+"/runtime/containerd")
	files, err := Scan(DefaultDir)
	if err != nil {
		t.Fatal(err)
	}
	if versions, err := versionsOf(files); versions != Pinned {
		t.Errorf("the lab has %+v (%v), and a download %+v; run `make tools`, or make scripts/common.sh agree", versions, err, Pinned)
	}
}
