package app

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// survey is the records about one cluster's Apps, gathered once.
type survey struct {
	view store.View
	// apps are all that name the cluster, the oldest first.
	apps    []*api.App
	cluster *api.Cluster

	// The rest is set only while the cluster has hosts and is not being deleted.
	allocation  *record.Allocation
	plans       *plan.Cluster
	publication record.Publication
	report      protocol.ClusterReport
	// orders and reports are by the App's UID.
	orders  map[string]plan.AppOrder
	reports map[string]protocol.AppReport
	// lagging is worked out when first needed.
	lagging *verdict
}

func newSurvey(view store.View, key string) *survey {
	namespace, name, _ := strings.Cut(key, "/")
	s := &survey{view: view, cluster: record.Clusters.Get(view, key), orders: map[string]plan.AppOrder{}, reports: map[string]protocol.AppReport{}}
	for app := range record.Apps.Prefix(view, namespace+"/") {
		if app.Spec.Cluster == name {
			s.apps = append(s.apps, app)
		}
	}
	slices.SortStableFunc(s.apps, func(a, b *api.App) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if s.cluster == nil || s.cluster.DeletionTimestamp != nil {
		return s
	}
	uid := string(s.cluster.UID)
	allocation, publication := record.Allocations.Get(view, uid), record.Publications.Get(view, uid)
	if allocation == nil || record.Authorities.Get(view, uid) == nil || (publication == nil && len(s.apps) == 0) {
		return s
	}
	s.allocation, s.plans, s.publication = allocation, plan.ForCluster(view, allocation), *cmp.Or(publication, &record.Publication{})
	for _, order := range s.plans.AppOrders(s.publication.Apps) {
		s.orders[order.UID] = order
	}
	if observation := record.Observations.Get(view, uid); observation != nil {
		s.report = observation.Report
	}
	for _, report := range s.report.Apps {
		s.reports[report.UID] = report
	}
	return s
}

// isOrphan reports whether an App belongs to a cluster that is gone or going.
// One that was applied after the deletion waits for the next cluster of that name.
func (s *survey) isOrphan(app *api.App) bool {
	if given := app.Status.ClusterUID; given != "" {
		return s.cluster == nil || s.cluster.UID != given || s.cluster.DeletionTimestamp != nil
	}
	return s.cluster != nil && app.CreationTimestamp.Before(s.cluster.DeletionTimestamp)
}

// nextPublication returns nil if the Publication is as it should be.
func (s *survey) nextPublication(now time.Time) *record.Publication {
	if s.allocation == nil {
		return nil
	}
	next := &record.Publication{Serial: s.publication.Serial}
	next.Name = s.allocation.Name
	next.Apps = slices.DeleteFunc(slices.Clone(s.publication.Apps), func(given record.GivenApp) bool {
		return s.orders[given.UID].Remove && s.reports[given.UID].Removed
	})
	var wanted []protocol.PublishedPort
	for _, app := range s.apps {
		_, given := s.orders[string(app.UID)]
		if app.DeletionTimestamp != nil || s.isOrphan(app) || (!given && len(next.Apps) >= api.MaxClusterApps) {
			continue
		}
		if !given {
			next.Apps = append(next.Apps, record.GivenApp{Name: app.Name, UID: string(app.UID)})
		}
		for _, port := range app.Spec.Ports(api.ScopeSite) {
			wanted = append(wanted, wish(app, port))
		}
	}
	for i, order := range s.plans.AppOrders(next.Apps) {
		next.Apps[i].Digest = order.Digest
	}
	balanced := map[protocol.Port]bool{}
	for _, port := range s.report.Balanced {
		balanced[port] = true
	}
	next.Ports = number(s.publication.Ports, wanted, func(port protocol.Port) bool { return balanced[port] || s.reserved(port) != "" })

	if !slices.Equal(next.Apps, s.publication.Apps) {
		// The clock only keeps the serial ahead of any that was given out before the store was last restored.
		next.Serial = max(next.Serial+1, now.UnixMilli())
	} else if slices.Equal(next.Ports, s.publication.Ports) {
		return nil
	}
	return next
}

func (s *survey) reserved(port protocol.Port) string {
	return s.plans.Front().Reserved(port, uint16(s.cluster.InEffect().Network.APIPort()))
}

// wish is a port as it is published if its own number is free.
func wish(app *api.App, port api.Port) protocol.PublishedPort {
	return protocol.PublishedPort{
		Port: protocol.Port{Number: uint16(port.Port), Protocol: port.Protocol}, Scope: port.Scope,
		Namespace: protocol.AppNamespace, Service: app.Name, ServicePort: protocol.ServicePortName(string(app.UID), port),
	}
}

// published returns the port of the front that leads to one of an App's.
func (s *survey) published(app *api.App, port api.Port) (protocol.Port, bool) {
	wanted := targetOf(wish(app, port))
	i := slices.IndexFunc(s.publication.Ports, func(held protocol.PublishedPort) bool { return targetOf(held) == wanted && held.Scope == port.Scope })
	if i < 0 {
		return protocol.Port{}, false
	}
	return s.publication.Ports[i].Port, true
}
