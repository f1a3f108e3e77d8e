package apiserver

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func tenants() kind {
	return &resource[*api.Tenant]{
		version: api.GroupVersion, table: record.Tenants, list: &api.TenantList{},
		validate: func(tenant, _ *api.Tenant) field.ErrorList { return tenant.Validate() },
		columns: []column[*api.Tenant]{
			nameColumn[*api.Tenant](),
			{name: "Hosts", cell: func(t *api.Tenant) string {
				if t.Spec.MaxHosts == nil {
					return strconv.Itoa(int(t.Status.Hosts))
				}
				return fmt.Sprintf("%d/%d", t.Status.Hosts, *t.Spec.MaxHosts)
			}},
			{name: "Addresses", wide: true, cell: func(t *api.Tenant) string {
				return fmt.Sprintf("%d/%d", t.Status.Addresses, ptr.Deref(t.Spec.MaxAddresses, api.DefaultMaxAddresses))
			}},
			{name: "Objects", cell: func(t *api.Tenant) string { return fmt.Sprintf("%d/%d", t.Status.Objects, shareOf(t).Objects) }},
			{name: "Stored", cell: func(t *api.Tenant) string {
				return fmt.Sprintf("%s/%s", record.Bytes(t.Status.Bytes.Value()), record.Bytes(shareOf(t).Bytes))
			}},
			{name: "Snapshots", cell: func(t *api.Tenant) string {
				return fmt.Sprintf("%s/%s", record.Bytes(t.Status.SnapshotBytes.Value()), record.Bytes(shareOf(t).FileBytes))
			}},
			{name: "Host Selector", cell: func(t *api.Tenant) string { return metav1.FormatLabelSelector(t.Spec.HostSelector) }},
			{name: "Pools", cell: func(t *api.Tenant) string { return strings.Join(t.Spec.Pools, ",") }},
			ageColumn[*api.Tenant](),
		},
	}
}

func shareOf(tenant *api.Tenant) store.Usage {
	used := tenant.Status.TenantShare
	return record.ShareOf(tenant, store.Usage{Objects: int64(used.Objects), Bytes: used.Bytes.Value(), FileBytes: used.SnapshotBytes.Value()})
}
