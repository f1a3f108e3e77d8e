package kubeconf

import (
	"encoding/json"
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/authorization/cel"

	"github.com/muster/muster/internal/protocol"
)

// The expressions are compiled and run by the API server's own library.
func TestWhomTheAuthorizersDeny(t *testing.T) {
	const odd = `d"\é`
	denials := protocol.Denials{Cutoffs: protocol.Cutoffs{protocol.EveryUser: 100, odd: 1000}}
	for i := range 2 * idsPerAuthorizer {
		denials.Revoked = append(denials.Revoked, fmt.Sprintf("%010d", i))
	}
	var authorizers []apiserverv1.AuthorizerConfiguration
	if err := json.Unmarshal([]byte("["+denyRevoked(denials, "path")+"{}]"), &authorizers); err != nil {
		t.Fatal(err)
	}
	var matchers []cel.CELMatcher
	for _, authorizer := range authorizers[:len(authorizers)-1] {
		compiled, err := cel.NewDefaultCompiler().CompileCELExpression(&cel.SubjectAccessReviewMatchCondition{Expression: authorizer.Webhook.MatchConditions[0].Expression})
		if err != nil {
			t.Fatalf("%.500v", err)
		}
		matchers = append(matchers, cel.CELMatcher{CompilationResults: []cel.CompilationResult{compiled}})
	}
	id, at := protocol.KubeconfigGroupPrefix+"unlisted", protocol.IssuedGroup
	for _, c := range []struct {
		user   string
		groups []string
		denied bool
	}{
		{"system:node:a", []string{"system:nodes"}, false},
		{odd, nil, false},
		{"ann", []string{id}, true},
		{"ann", []string{id, at(99), "zz"}, true},
		{"ann", []string{id, at(100)}, false},
		{"", []string{id, at(1000)}, false},
		{odd, []string{id, at(999)}, true},
		{odd, []string{id, at(1000)}, false},
		{"ann", []string{protocol.KubeconfigGroupPrefix + "0000000000", at(100)}, true},
		{"ann", []string{protocol.KubeconfigGroupPrefix + "0000003999", at(100)}, true},
	} {
		denied := false
		for _, matcher := range matchers {
			matches, err := matcher.Eval(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: c.user, Groups: c.groups}})
			if denied = denied || matches; err != nil {
				t.Fatalf("%.500v", err)
			}
		}
		if denied != c.denied {
			t.Errorf("%q in %v is denied: %t", c.user, c.groups, denied)
		}
	}
}
