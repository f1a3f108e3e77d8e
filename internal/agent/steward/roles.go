package steward

import (
	"context"
	"fmt"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbac "k8s.io/client-go/applyconfigurations/rbac/v1"

	"github.com/muster/muster/internal/protocol"
)

// rolesEvery is how soon a binding that somebody deleted is back.
const rolesEvery = time.Minute

// Each node watches for its own local volumes.
const nodesGroup, volumesRole = "system:nodes", "muster:volumes"

var applyOptions = metav1.ApplyOptions{FieldManager: fieldManager, Force: true}

func (s *steward) ensureRoles(ctx context.Context) error {
	if time.Since(s.rolesAt) < rolesEvery {
		return nil
	}
	reads := func(group string, resources ...string) *rbac.PolicyRuleApplyConfiguration {
		return rbac.PolicyRule().WithAPIGroups(group).WithResources(resources...).WithVerbs("list", "watch")
	}
	dns := rbac.ClusterRole(protocol.DNSGroup).WithRules(
		reads("", "services", "namespaces", "pods", "nodes"),
		reads("discovery.k8s.io", "endpointslices"),
		reads("networking.k8s.io", "networkpolicies"))
	for _, role := range []*rbac.ClusterRoleApplyConfiguration{dns, rbac.ClusterRole(volumesRole).WithRules(reads("", "persistentvolumes"))} {
		if _, err := s.client.RbacV1().ClusterRoles().Apply(ctx, role, applyOptions); err != nil {
			return fmt.Errorf("making ClusterRole %s: %w", *role.Name, err)
		}
	}
	for _, bound := range []struct{ group, role string }{
		{nodesGroup, volumesRole},
		{protocol.DNSGroup, protocol.DNSGroup},
		{protocol.GatewayGroup, protocol.DNSGroup},
		{protocol.AdminsGroup, "cluster-admin"},
		{protocol.KubeletClientGroup, "system:kubelet-api-admin"},
	} {
		name := strings.Replace(bound.group, "system:", "muster:", 1)
		binding := rbac.ClusterRoleBinding(name).
			WithRoleRef(rbac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(bound.role)).
			WithSubjects(rbac.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(rbacv1.GroupKind).WithName(bound.group))
		if _, err := s.client.RbacV1().ClusterRoleBindings().Apply(ctx, binding, applyOptions); err != nil {
			return fmt.Errorf("making ClusterRoleBinding %s: %w", name, err)
		}
	}
	s.rolesAt = time.Now()
	return nil
}
