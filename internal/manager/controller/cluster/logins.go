package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// describeLogins tells a cluster why a mirror or the proxy may refuse it.
func describeLogins(tx *store.Tx, cluster *api.Cluster) error {
	withheld := logins.OfferTo(tx, cluster).Withheld
	if len(withheld) == 0 {
		meta.RemoveStatusCondition(&cluster.Status.Conditions, api.ClusterHasSiteLogins)
		return nil
	}
	message := fmt.Sprintf("the cluster uses %s without the site's login, so pulls that need it fail. "+
		"Have an administrator add %q to the login's tenants in the SiteConfig, or give the cluster its own in spec.registries or spec.proxy", text.List(withheld), cluster.Namespace)
	was := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterHasSiteLogins)
	isNews := was == nil || was.Message != message
	verdict{reason: api.ReasonTenantNotNamed, message: message}.set(cluster, api.ClusterHasSiteLogins)
	if !isNews {
		return nil
	}
	return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: api.ReasonTenantNotNamed, Message: message})
}
