package manager_test

import (
	"fmt"
	"net/netip"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func TestTheSitesRangesChangeOnlyByAnOrder(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	restart := func(format int, flag ...netip.Prefix) {
		s.StopManager()
		s.First.Configure = func(config *manager.Config) { config.Format, config.SiteRanges = format, flag }
		s.StartManager()
	}
	want := func(after, ranges string) {
		t.Helper()
		s.Eventually("after "+after+" the ranges are "+ranges, func() error {
			config, err := s.SiteConfigs().Get(t.Context(), api.SiteConfigName, metav1.GetOptions{})
			s.Must(err)
			view := s.Records()
			if got := fmt.Sprint(config.Spec.SiteRanges, record.SiteRanges(view), record.SiteSettings.Get(view, record.SiteName).SiteRanges); got != ranges+" "+ranges+" "+ranges {
				return fmt.Errorf("the SiteConfig, the plans and the settings have %s", got)
			}
			return nil
		})
	}
	first, second := netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("10.2.0.0/16")
	s.Must(configureSite(s, `{"proxy": {"https": "http://proxy.example:3128"}}`))
	restart(1, first)
	restart(1)
	s.RaiseFormat()
	want("a start without the flag, and the migration", "[10.1.0.0/16]")

	s.Must(configureSite(s, `{"siteRanges": ["10.1.7.0/24"]}`))
	want("a change to the SiteConfig", "[10.1.7.0/24]")
	restart(2, first)
	want("a start with the old flag", "[10.1.7.0/24]")
	s.Must(configureSite(s, `{"siteRanges": null}`))
	want("a write that omits them", "[10.1.7.0/24]")
	s.Must(s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}))
	want("the SiteConfig's deletion", "[10.1.7.0/24]")
	restart(2, second)
	want("a start with a new flag", "[10.2.0.0/16]")
	for _, bad := range []string{"10.1.7.3/24", "10.1.7.0", "everyone"} {
		if err := configureSite(s, `{"siteRanges": ["`+bad+`"]}`); !apierrors.IsInvalid(err) {
			t.Errorf("the range %s gave %v", bad, err)
		}
	}
}
