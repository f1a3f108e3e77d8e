package apiserver

import (
	"fmt"
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func pools() kind {
	use := func(p *api.Pool) string { return string(p.Spec.Use) }
	return &resource[*api.Pool]{
		version: api.GroupVersion, table: record.Pools, list: &api.PoolList{},
		validate: func(pool, _ *api.Pool) field.ErrorList {
			return append(apivalidation.ValidateObjectMeta(&pool.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")), pool.Validate()...)
		},
		selectable: map[string]func(*api.Pool) string{"spec.use": use},
		columns: []column[*api.Pool]{
			nameColumn[*api.Pool](),
			{name: "Use", cell: use},
			{name: "Ranges", cell: func(p *api.Pool) string { return firstFew(p.Spec.Ranges) }},
			{name: "Used", cell: eachFamily(func(_ *api.Pool, u api.PoolUsage) string { return strconv.FormatInt(u.Used, 10) })},
			{name: "Free", cell: eachFamily(func(_ *api.Pool, u api.PoolUsage) string { return u.Free })},
			ageColumn[*api.Pool](),
			{name: "Exclude", wide: true, cell: func(p *api.Pool) string { return firstFew(p.Spec.Exclude) }},
			{name: "Announce", wide: true, cell: func(p *api.Pool) string { return string(p.Spec.Announce) }},
			{name: "Cut", wide: true, cell: eachFamily(cutSize)},
		},
	}
}

func eachFamily(cell func(*api.Pool, api.PoolUsage) string) func(*api.Pool) string {
	return func(pool *api.Pool) string {
		if len(pool.Status.Usage) == 1 {
			return cell(pool, pool.Status.Usage[0])
		}
		var cells []string
		for _, usage := range pool.Status.Usage {
			cells = append(cells, usage.Family+":"+cell(pool, usage))
		}
		return strings.Join(cells, ",")
	}
}

func cutSize(pool *api.Pool, usage api.PoolUsage) string {
	if usage.Family == "IPv4" {
		return fmt.Sprintf("/%d", pool.Spec.CutSize().IPv4)
	}
	return fmt.Sprintf("/%d", pool.Spec.CutSize().IPv6)
}

func firstFew(ranges []string) string {
	const shown = 3
	if len(ranges) <= shown {
		return strings.Join(ranges, ",")
	}
	return fmt.Sprintf("%s,+%d", strings.Join(ranges[:shown], ","), len(ranges)-shown)
}
