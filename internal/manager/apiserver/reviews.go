package apiserver

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/store"
)

// review is a kind by which callers ask about themselves. It is created, answered, and never stored.
type review[P object] struct {
	version  schema.GroupVersion
	singular string
	empty    P
	answer   func(context.Context, P) error
}

func (r review[P]) groupResource() schema.GroupResource {
	return r.version.WithResource(r.singular + "s").GroupResource()
}

func (r review[P]) register(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(r.version, r.empty)
	scheme.AddKnownTypes(schema.GroupVersion{Group: r.version.Group, Version: runtime.APIVersionInternal}, r.empty)
	return nil
}

func (r review[P]) serve(*runtime.Scheme, serializer.CodecFactory, *store.Store, admission.RuleSet) rest.Storage {
	return r
}

func (r review[P]) New() runtime.Object     { return r.empty.DeepCopyObject() }
func (r review[P]) GetSingularName() string { return r.singular }
func (review[P]) NamespaceScoped() bool     { return false }
func (review[P]) Destroy()                  {}

func (r review[P]) Create(ctx context.Context, asked runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	asked.(P).SetManagedFields(nil)
	return asked, r.answer(ctx, asked.(P))
}

// whoAmI serves `kubectl auth whoami`.
func whoAmI() kind {
	return review[*authenticationv1.SelfSubjectReview]{
		version: authenticationv1.SchemeGroupVersion, singular: "selfsubjectreview", empty: &authenticationv1.SelfSubjectReview{},
		answer: func(ctx context.Context, asked *authenticationv1.SelfSubjectReview) error {
			asked.Status.UserInfo = auth.CallerOf(ctx).Describe()
			return nil
		},
	}
}

// canI serves `kubectl auth can-i`, and Argo CD's question of what it may watch.
func canI(rights authorizer.Authorizer) kind {
	return review[*authorizationv1.SelfSubjectAccessReview]{
		version: authorizationv1.SchemeGroupVersion, singular: "selfsubjectaccessreview", empty: &authorizationv1.SelfSubjectAccessReview{},
		answer: func(ctx context.Context, asked *authorizationv1.SelfSubjectAccessReview) error {
			var request authorizer.AttributesRecord
			switch on, path := asked.Spec.ResourceAttributes, asked.Spec.NonResourceAttributes; {
			case (on == nil) == (path == nil):
				return apierrors.NewBadRequest("an access review needs one of spec.resourceAttributes and spec.nonResourceAttributes")
			case on != nil:
				request = authorizer.AttributesRecord{ResourceRequest: true, Verb: on.Verb, Namespace: on.Namespace, APIGroup: on.Group, Resource: on.Resource, Subresource: on.Subresource, Name: on.Name}
			default:
				request = authorizer.AttributesRecord{Verb: path.Verb, Path: path.Path}
			}
			decision, why, err := rights.Authorize(ctx, request)
			asked.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: why}
			return err
		},
	}
}

// whatCanI serves `kubectl auth can-i --list`.
func whatCanI(rights authorizer.Authorizer, kinds []kind) kind {
	return review[*authorizationv1.SelfSubjectRulesReview]{
		version: authorizationv1.SchemeGroupVersion, singular: "selfsubjectrulesreview", empty: &authorizationv1.SelfSubjectRulesReview{},
		answer: func(ctx context.Context, asked *authorizationv1.SelfSubjectRulesReview) error {
			asked.Status = authorizationv1.SubjectRulesReviewStatus{}
			for _, kind := range kinds {
				name := kind.groupResource()
				rule := authorizationv1.ResourceRule{APIGroups: []string{name.Group}, Resources: []string{name.Resource}}
				for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"} {
					request := authorizer.AttributesRecord{ResourceRequest: true, Verb: verb, Namespace: asked.Spec.Namespace, APIGroup: name.Group, Resource: name.Resource}
					if decision, _, _ := rights.Authorize(ctx, request); decision == authorizer.DecisionAllow {
						rule.Verbs = append(rule.Verbs, verb)
					}
				}
				if len(rule.Verbs) > 0 {
					asked.Status.ResourceRules = append(asked.Status.ResourceRules, rule)
				}
			}
			return nil
		},
	}
}
