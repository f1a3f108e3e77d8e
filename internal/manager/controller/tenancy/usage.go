package tenancy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// everyTenant is the key that stands for all. No Tenant has it as its name.
	everyTenant = ""
	// gather lets a burst of writes cost one count.
	gather = time.Second
)

// Counter says what each Tenant uses, in its status. It is keyed by the Tenant's name.
type Counter struct {
	Store *store.Store
}

// Declare implements controller.Reconciler.
func (r *Counter) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "tenants", Workers: 2, Held: controller.Never,
		Reads: []controller.Input{
			controller.On(record.Tenants, func(c controller.Change[*api.Tenant]) {
				if !c.Deleted && c.After.Status.Defaults == nil {
					c.Add(c.Key)
				}
			}),
			// Whoever has waited for a cluster finds its hosts counted.
			controller.On(record.Allocations, func(c controller.Change[*record.Allocation]) {
				if !c.Deleted && (c.Created || len(c.After.Claims) > len(c.Before.Claims)) {
					c.Add(c.After.Namespace())
				}
			}),
			// These decide which idle hosts count for whom.
			controller.Gathers(everyTenant, gather, record.Identities.Kind, record.HostHistories.Kind, record.SiteConfigs.Kind),
			controller.Gathers(everyTenant, gather, record.Hosts.Kind).When(func(_ store.View, change store.Change) bool { return change.After == nil }),
			{Kinds: record.Kinds(), Notice: noticeUse},
		},
		Owns: []*store.Kind{record.Tenants.Kind},
	}
}

func noticeUse(view *store.Snapshot, change store.Change, queue controller.Queue) {
	for _, object := range []store.Object{change.Before, change.After} {
		if namespace := concerned(view, change.Kind, object); namespace != "" && record.Tenants.Get(view, namespace) != nil {
			queue.AddAfter(namespace, gather)
		}
	}
}

func concerned(view store.View, kind *store.Kind, object store.Object) string {
	switch object := object.(type) {
	case nil:
		return ""
	case *api.Tenant:
		return object.Name
	case *api.Host:
		if holder, _ := record.HolderOf(view, object.Name); holder != nil {
			return holder.Namespace()
		}
		return ""
	}
	return record.ChargedNamespace(view, kind, object)
}

// Reconcile implements controller.Reconciler.
func (r *Counter) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	view := r.Store.Snapshot()
	if name == everyTenant {
		for tenant := range record.Tenants.All(view) {
			queue.Add(tenant.Name)
		}
		return nil
	}
	tenant := record.Tenants.Get(view, name)
	if tenant == nil {
		return nil
	}
	used := view.Usage(name)
	status := api.TenantStatus{TenantShare: shareOf(used), Defaults: tenant.Status.Defaults}
	status.Hosts = int32(record.HostUseOf(view, name).Counted())
	status.Addresses = int32(record.AddressesUsed(view, name))
	// An older manager would drop the defaults, and they would then be worked out anew from a larger use.
	if status.Defaults == nil && record.AwaitsFormat(view, 2) == nil {
		status.Defaults = new(shareOf(record.DefaultShare(used)))
	}
	if equality.Semantic.DeepEqual(status, tenant.Status) {
		return nil
	}
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		now := record.Tenants.Get(tx, name)
		if now == nil || now.UID != tenant.UID {
			return nil
		}
		next := now.DeepCopy()
		next.Status = *status.DeepCopy()
		return record.Tenants.Put(tx, next)
	})
}

func shareOf(used store.Usage) api.TenantShare {
	return api.TenantShare{Objects: int32(used.Objects), Bytes: *record.Bytes(used.Bytes), SnapshotBytes: *record.Bytes(used.FileBytes)}
}
