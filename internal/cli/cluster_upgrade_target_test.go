package cli

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestUpgradeFindsTheNewestRevisionThatItCanReach(t *testing.T) {
	var releases []api.Release
	for name, etcd := range map[string]string{"v1.33.4": "v3.5.26", "v1.34.3": "v3.6.4", "v1.34.3-r2": "v3.7.4", "v1.35.0": "v3.6.4"} {
		release := api.Release{Spec: api.ReleaseSpec{Versions: api.ProgramVersions{Etcd: etcd}}}
		release.Name = name
		releases = append(releases, release)
	}
	for _, c := range [][3]string{
		{"v1.33.4", "", "v1.34.3-r1"}, {"v1.33.4", "v1.34.3", "v1.34.3-r1"}, {"v1.33.4", "v1.34.3-r2", "*etcd cannot skip"},
		{"v1.34.3", "", "v1.35.0"}, {"v1.34.3", "v1.34.3", "v1.34.3-r2"}, {"v1.34.3", "v1.34.3-r1", "v1.34.3-r1"},
		{"v1.34.3-r2", "", "*etcd cannot go back"}, {"v1.34.3-r2", "v1.34.3", "v1.34.3-r2"}, {"v1.34.3", "v1.34.3-r3", "*has no Release v1.34.3-r3"},
		{"v1.35.0", "", "*no newer Release"}, {"v1.35.0", "v1.35.0", "v1.35.0"},
	} {
		got, err := upgradeTarget(&api.Cluster{Status: api.ClusterStatus{Version: c[0]}}, releases, c[1])
		if why, refused := strings.CutPrefix(c[2], "*"); refused != (err != nil) || refused && !strings.Contains(err.Error(), why) || !refused && got != c[2] {
			t.Errorf("from %s, asked for %q: got %q, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}
