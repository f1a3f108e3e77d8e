package apiserver

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func tenants() kind {
	return &resource[*api.Tenant]{
		version: api.GroupVersion, table: record.Tenants, list: &api.TenantList{},
		validate: func(tenant, _ *api.Tenant) field.ErrorList { return tenant.Validate() },
		columns: []column[*api.Tenant]{
			nameColumn[*api.Tenant](),
			{name: "Max Hosts", cell: func(t *api.Tenant) string {
				if t.Spec.MaxHosts == nil {
					return ""
				}
				return strconv.Itoa(int(*t.Spec.MaxHosts))
			}},
			{name: "Host Selector", cell: func(t *api.Tenant) string { return metav1.FormatLabelSelector(t.Spec.HostSelector) }},
			{name: "Pools", cell: func(t *api.Tenant) string { return strings.Join(t.Spec.Pools, ",") }},
			ageColumn[*api.Tenant](),
		},
	}
}
