package steward

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// Each node watches for its own local volumes.
const nodesGroup, volumesRole = "system:nodes", "muster:volumes"

func ownRoles() []*rbacv1.ClusterRole {
	reads := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
	}
	return []*rbacv1.ClusterRole{
		{ObjectMeta: metav1.ObjectMeta{Name: protocol.DNSGroup}, Rules: []rbacv1.PolicyRule{
			reads("", "services", "namespaces", "pods", "nodes"), reads("discovery.k8s.io", "endpointslices"), reads("networking.k8s.io", "networkpolicies"),
		}},
		{ObjectMeta: metav1.ObjectMeta{Name: volumesRole}, Rules: []rbacv1.PolicyRule{reads("", "persistentvolumes")}},
	}
}

func bind(name, role, kind, subject string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: kind, Name: subject}},
	}
}

// bindings returns Muster's own, and those of Kubernetes that the cluster's programs need. An API server restores those only as it starts.
func (s *steward) bindings() (all []*rbacv1.ClusterRoleBinding) {
	for _, bound := range []struct{ group, role string }{
		{nodesGroup, volumesRole},
		{protocol.DNSGroup, protocol.DNSGroup},
		{protocol.GatewayGroup, protocol.DNSGroup},
		{protocol.AdminsGroup, "cluster-admin"},
		{protocol.KubeletClientGroup, "system:kubelet-api-admin"},
	} {
		all = append(all, bind(strings.Replace(bound.group, "system:", "muster:", 1), bound.role, rbacv1.GroupKind, bound.group))
	}
	for _, bound := range []struct{ user, role string }{
		{"system:kube-controller-manager", "system:kube-controller-manager"},
		{"system:kube-scheduler", "system:kube-scheduler"},
		{"system:kube-scheduler", "system:volume-scheduler"},
		{"system:kube-proxy", "system:node-proxier"},
	} {
		if bound.user != "system:kube-proxy" || !s.node.Network.OwnProxy {
			all = append(all, bind(bound.role, bound.role, rbacv1.UserKind, bound.user))
		}
	}
	return all
}

// ensureRoles reports whether every program has its rights. It is a breakage if one lacks them, and only a failure if somebody has more.
func (s *steward) ensureRoles(found *findings) (granted bool) {
	granted = true
	note := func(works bool, err error) {
		if found.acted(err); !works {
			granted = false
			found.breakage(err)
		}
	}
	own := ownRoles()
	for _, role := range own {
		live := kubewatch.Get[rbacv1.ClusterRole](s.roles, role.Name)
		if live == nil || live.AggregationRule != nil || !equality.Semantic.DeepEqual(live.Rules, role.Rules) {
			note(live != nil && !slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return !slices.ContainsFunc(live.Rules, func(has rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(has, rule) })
			}), s.putRole(role, live))
		}
	}
	for _, binding := range s.bindings() {
		live, role := kubewatch.Get[rbacv1.ClusterRoleBinding](s.roleBindings, binding.Name), binding.RoleRef.Name
		works := live != nil && live.RoleRef == binding.RoleRef && slices.Contains(live.Subjects, binding.Subjects[0])
		if !works || isOwn(binding.Name) && len(live.Subjects) > 1 {
			note(works, s.putBinding(binding, live))
		}
		if !isOwn(role) && kubewatch.Get[rbacv1.ClusterRole](s.roles, role) == nil {
			note(false, fmt.Errorf("the ClusterRole %s is missing, which %s needs. An API server makes it as it starts: run `muster reboot %s`",
				role, binding.Subjects[0].Name, text.Ref(s.node.Cluster)))
		}
	}
	return granted
}

func isOwn(name string) bool { return strings.HasPrefix(name, "muster:") }

func (s *steward) putRole(role, live *rbacv1.ClusterRole) error {
	client := s.client.RbacV1().ClusterRoles()
	write := writes.Write{Kind: "ClusterRole", What: "putting ClusterRole " + role.Name + " in place", Do: creating(client, role)}
	if live != nil {
		mended := live.DeepCopy()
		mended.Rules, mended.AggregationRule = role.Rules, nil
		write.Object, write.Do = live, updating(client, mended)
	}
	return s.writes.Do(write)
}

func (s *steward) putBinding(binding, live *rbacv1.ClusterRoleBinding) error {
	client := s.client.RbacV1().ClusterRoleBindings()
	write := writes.Write{Kind: "ClusterRoleBinding", What: "putting ClusterRoleBinding " + binding.Name + " in place", Do: creating(client, binding)}
	switch {
	case live == nil:
	case live.RoleRef != binding.RoleRef:
		// A binding's role cannot be changed.
		return s.remove("ClusterRoleBinding", client, live)
	default:
		mended := live.DeepCopy()
		if mended.Subjects = binding.Subjects; !isOwn(binding.Name) {
			mended.Subjects = slices.Concat(live.Subjects, binding.Subjects)
		}
		write.Object, write.Do = live, updating(client, mended)
	}
	return s.writes.Do(write)
}
