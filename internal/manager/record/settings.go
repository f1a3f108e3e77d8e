package record

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// SiteSettings has at most one record, SiteName.
var SiteSettings = declare[Settings](store.Kind{Name: "settings"})

// Settings are the managers' flags that plans depend on. They are stored so that all managers make the same plans:
// the manager that started last decides.
type Settings struct {
	metav1.ObjectMeta `json:"metadata"`

	SiteRanges []netip.Prefix `json:"siteRanges"`
}

var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("fc00::/7"),
}

// SiteRanges returns the clients that the scope "site" admits.
func SiteRanges(view store.View) []netip.Prefix {
	if settings := SiteSettings.Get(view, SiteName); settings != nil && len(settings.SiteRanges) > 0 {
		return settings.SiteRanges
	}
	return privateRanges
}
