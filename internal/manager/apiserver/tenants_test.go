package apiserver_test

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestATenantIsValidated(t *testing.T) {
	s := newSite(t)
	const path, head = "/apis/muster.dev/v1/tenants", "apiVersion: muster.dev/v1\nkind: Tenant\n"
	s.expect(http.MethodPost, path, head+"metadata: {name: a.b}\nspec: {maxHosts: -1, hostSelector: {matchLabels: {'a b': c}}, pools: [p, p, P]}",
		http.StatusUnprocessableEntity, "metadata.name", "spec.maxHosts", "spec.hostSelector", "spec.pools[1]", "spec.pools[2]")
	s.expect(http.MethodPost, path, head+"metadata: {name: shop}\nspec: {maxHosts: 0, pools: [p]}", http.StatusCreated, `"maxHosts":0`)
}

func TestMembersAreReadOnly(t *testing.T) {
	s := newSite(t)
	const path = "/apis/muster.dev/v1/members"
	s.control(func(tx *store.Tx) error {
		return record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Leader: true}})
	})
	s.expect(http.MethodGet, path+"?fieldSelector=status.leader=true", "", http.StatusOK, `"m1"`)
	s.expect(http.MethodPost, path, "metadata: {name: m2}", http.StatusMethodNotAllowed)
	s.expect(http.MethodPatch, path+"/m1", "{}", http.StatusMethodNotAllowed)
	s.expect(http.MethodDelete, path+"/m1", "", http.StatusMethodNotAllowed)
}
