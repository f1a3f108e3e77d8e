// Package admission holds the rules that span records. They run inside a write's transaction, so what they saw still
// holds when it commits. Like any transaction they must be quick and do no I/O.
package admission

import (
	"cmp"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Rules returns every rule.
func Rules() RuleSet {
	return RuleSet{
		on(record.Hosts, checkHost),
		on(record.Hosts, checkCards),
		on(record.Clusters, checkTemplateUse),
		on(record.Clusters, checkProtection),
		on(record.Templates, checkTemplate),
		on(record.Tenants, checkTemplateNamespace),
		on(record.Secrets, checkSecret),
		on(record.Clusters, checkUnverified),
		on(record.SiteConfigs, checkSiteConfig),
		on(record.Releases, checkRelease),
		on(record.Images, checkImage),
		on(record.Clusters, checkClusterVersion),
		on(record.Clusters, checkReinstalls),
		on(record.Pools, checkPool),
		on(record.SiteConfigs, checkPeers),
		on(record.Snapshots, checkSnapshot),
		on(record.Clusters, checkClusterLoad),
		on(record.Apps, checkAppLoad),
		on(record.Secrets, checkSecretLoad),
		on(record.SiteConfigs, checkLoginSecrets),
		on(record.Tenants, checkLoginNamespace),
		on(record.Namespaces, checkNamespace),
	}
}

// RuleSet judges users' writes. For its methods, before is nil for a creation and after is nil for a deletion.
type RuleSet []rule

type rule struct {
	kind  *store.Kind
	check func(view store.View, before, after store.Object) error
}

// on makes a rule. view is the state without the write. A refusal is an error of k8s.io/apimachinery/pkg/api/errors.
func on[P store.Object](table store.Table[P], check func(view store.View, before, after P) error) rule {
	return rule{kind: table.Kind, check: func(view store.View, before, after store.Object) error {
		typedBefore, _ := before.(P)
		typedAfter, _ := after.(P)
		return check(view, typedBefore, typedAfter)
	}}
}

// Check says whether a write would be admitted.
func (rules RuleSet) Check(view store.View, kind *store.Kind, before, after store.Object) error {
	// Deleting an object that has finalizers only marks it, but there is no way back from that.
	if before != nil && after != nil && before.GetDeletionTimestamp() == nil && after.GetDeletionTimestamp() != nil {
		after = nil
	}
	if err := cmp.Or(checkFormat(view, kind, after), checkTenancy(view, kind, before, after)); err != nil {
		return err
	}
	for _, rule := range rules {
		if rule.kind != kind {
			continue
		}
		if err := rule.check(view, before, after); err != nil {
			return err
		}
	}
	return checkSize(view, kind, before, after)
}

// Admit checks a write, and makes the writes that must go with it. It may shrink an object that is being deleted.
func (rules RuleSet) Admit(tx *store.Tx, writer api.Role, kind *store.Kind, before, after store.Object) error {
	if err := rules.Check(tx, kind, before, after); err != nil {
		return err
	}
	if after != nil && after.GetDeletionTimestamp() != nil {
		record.Shed(tx, after)
	}
	if kind == record.Hosts.Kind && after == nil {
		record.ForgetMachine(tx, before.GetName())
	}
	if host, ok := after.(*api.Host); ok {
		record.DropDiscovered(tx, host.Name, record.NamedCards(host))
	}
	if kind == record.Snapshots.Kind && after == nil {
		record.SnapshotKeys.Delete(tx, store.KeyOf(before))
	}
	return cmp.Or(admitTenancy(tx, kind, before, after), markBMCSecrets(tx, writer, before, after), outdateTemplates(tx, before, after))
}

func forbidden(resource schema.GroupResource, name, format string, args ...any) error {
	return apierrors.NewForbidden(resource, name, fmt.Errorf(format, args...))
}
