package client

import (
	"k8s.io/client-go/gentype"

	"github.com/muster/muster/api"
)

// SiteConfigs returns the site's defaults for clusters.
func (c *Client) SiteConfigs() *gentype.ClientWithList[*api.SiteConfig, *api.SiteConfigList] {
	return gentype.NewClientWithList("siteconfigs", c.rest, c.parameters, "", empty[api.SiteConfig], empty[api.SiteConfigList])
}
