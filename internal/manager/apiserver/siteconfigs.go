package apiserver

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/store"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func siteConfigs() kind {
	return &resource[*api.SiteConfig]{
		version: api.GroupVersion, table: record.SiteConfigs, list: &api.SiteConfigList{},
		prepare:  keepOmitted,
		validate: func(config, _ *api.SiteConfig) field.ErrorList { return config.Validate() },
		imply:    func(stored storage.Reader) storage.Reader { return impliedSiteConfig{stored} },
		columns: []column[*api.SiteConfig]{
			nameColumn[*api.SiteConfig](),
			{name: "Registries", cell: func(c *api.SiteConfig) string { return strings.Join(slices.Sorted(maps.Keys(c.Spec.Registries)), ",") }},
			{name: "Proxy", cell: func(c *api.SiteConfig) string {
				if c.Spec.Proxy == nil {
					return ""
				}
				return cmp.Or(c.Spec.Proxy.HTTPS, c.Spec.Proxy.HTTP)
			}},
			{name: "Backups", cell: func(c *api.SiteConfig) string { return standing(condition(c.Status.Conditions, api.SiteBackedUp)) }},
			{name: "Off-site", cell: func(c *api.SiteConfig) string { return standing(condition(c.Status.Conditions, api.SiteCopiedOffSite)) }},
			ageColumn[*api.SiteConfig](),
		},
	}
}

// keepOmitted carries over what an update omits. Falling back to the defaults would prune backups that the site has kept,
// and open the scope "site" to every private range.
func keepOmitted(_ context.Context, config, old *api.SiteConfig) {
	if old != nil {
		is, was := &config.Spec.Backup, old.Spec.Backup
		is.Every, is.Keep = cmp.Or(is.Every, was.Every), cmp.Or(is.Keep, was.Keep)
		if len(config.Spec.SiteRanges) == 0 {
			config.Spec.SiteRanges = old.Spec.SiteRanges
		}
	}
}

func standing(c metav1.Condition) string {
	if c.Status == metav1.ConditionTrue {
		return "OK"
	}
	return c.Reason
}

// impliedSiteConfig gives a site that has written no SiteConfig one that has only its ranges, and the conditions that say how its backups stand.
type impliedSiteConfig struct{ stored storage.Reader }

func (c impliedSiteConfig) Get(kind *store.Kind, name string) store.Object {
	if written := c.stored.Get(kind, name); written != nil || name != api.SiteConfigName {
		return written
	}
	var spec api.SiteConfigSpec
	if view, whole := c.stored.(store.View); whole && view.Format() >= 2 {
		spec.SiteRanges = record.Strings(record.ChosenSiteRanges(view))
	}
	return &api.SiteConfig{Spec: spec, Status: backup.Status(c.stored), ObjectMeta: metav1.ObjectMeta{
		// No record has revision 1: it is that of the empty store.
		Name: name, UID: "siteconfig-default", ResourceVersion: "1",
		// Without this the first apply would warn that the object was not made by one.
		Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "{}"},
	}}
}

func (c impliedSiteConfig) Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object] {
	return func(yield func(store.Object) bool) {
		if strings.HasPrefix(api.SiteConfigName, prefix) && api.SiteConfigName >= from {
			yield(c.Get(kind, api.SiteConfigName))
		}
	}
}
