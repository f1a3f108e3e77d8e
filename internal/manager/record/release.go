package record

import (
	"golang.org/x/mod/semver"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// NewestRelease returns the Release with the highest version, or nil.
func NewestRelease(view store.View) *api.Release {
	var newest *api.Release
	for release := range Releases.All(view) {
		if newest == nil || semver.Compare(release.Name, newest.Name) > 0 {
			newest = release
		}
	}
	return newest
}
