package record

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// SiteSettings has at most one record, SiteName.
var SiteSettings = declare[Settings](store.Kind{Name: "settings"})

// Settings hold the site's ranges apart from the SiteConfig, so that a store of format 1 has them too, and deleting the SiteConfig opens nothing.
type Settings struct {
	metav1.ObjectMeta `json:"metadata"`

	SiteRanges []netip.Prefix `json:"siteRanges"`
	// Flag is the last --site-ranges that a manager was started with.
	Flag []netip.Prefix `json:"flag,omitempty"`
}

var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("fc00::/7"),
}

// SiteRanges returns the clients that the scope "site" admits.
func SiteRanges(view store.View) []netip.Prefix {
	if chosen := ChosenSiteRanges(view); len(chosen) > 0 {
		return chosen
	}
	return privateRanges
}

// ChosenSiteRanges is SiteRanges without its default.
func ChosenSiteRanges(view store.View) (ranges []netip.Prefix) {
	if config := SiteConfigs.Get(view, api.SiteConfigName); config != nil {
		for _, text := range config.Spec.SiteRanges {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	if settings := SiteSettings.Get(view, SiteName); settings != nil && len(ranges) == 0 {
		return settings.SiteRanges
	}
	return ranges
}
