package apiserver

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func siteConfigs() kind {
	return &resource[*api.SiteConfig]{
		version: api.GroupVersion, table: record.SiteConfigs, list: &api.SiteConfigList{},
		validate: func(config, _ *api.SiteConfig) field.ErrorList { return config.Validate() },
		columns: []column[*api.SiteConfig]{
			nameColumn[*api.SiteConfig](),
			{name: "Registries", cell: func(c *api.SiteConfig) string { return strings.Join(slices.Sorted(maps.Keys(c.Spec.Registries)), ",") }},
			{name: "Proxy", cell: func(c *api.SiteConfig) string {
				if c.Spec.Proxy == nil {
					return ""
				}
				return cmp.Or(c.Spec.Proxy.HTTPS, c.Spec.Proxy.HTTP)
			}},
			ageColumn[*api.SiteConfig](),
		},
	}
}
