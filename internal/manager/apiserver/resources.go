package apiserver

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// resources returns every served kind.
func resources(config Config) []kind {
	kinds := []kind{hosts(config.Steps), clusters(config.Store), templates(config.Store), apps(config.Store), snapshots(), releases(config.HasFile), images(config.HasFile), pools(), tenants(), members(), siteConfigs(), secrets(), events(), namespaces()}
	return append(kinds, definitions(), whoAmI(), canI(config.Authorizer), whatCanI(config.Authorizer, kinds))
}

// condition returns the condition of a type, or an empty one.
func condition(conditions []metav1.Condition, conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}
