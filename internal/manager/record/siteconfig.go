package record

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// SiteConfigs has at most one record, api.SiteConfigName.
var SiteConfigs = declare[api.SiteConfig](store.Kind{Name: "siteconfigs"})
