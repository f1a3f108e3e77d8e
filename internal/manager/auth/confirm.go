package auth

import (
	"context"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

func suspended(token *record.Token) error {
	return route.Errorf(http.StatusUnauthorized, "Unauthorized: the token is suspended, since the site was restored from a backup and it may have been revoked after that; "+
		"ask an administrator to run `muster token confirm %s`", token.Name)
}

// Suspended returns the IDs of the tokens and logins that wait for a confirmation because the site was restored.
func (s *Site) Suspended(view store.View) (ids []string) {
	for _, token := range record.LiveTokens(view) {
		if token.IsSuspended() {
			ids = append(ids, token.Name)
		}
	}
	for _, logins := range s.login.suspended(view) {
		if record.RestoreSuspendsLogins(view, logins.Namespace) {
			ids = append(ids, logins.ID)
		}
	}
	return ids
}

// Confirm lets suspended tokens and logins work again, and returns their IDs. Each has a transaction of its own, and it may be repeated.
func (s *Site) Confirm(ctx context.Context, request api.Confirmation) ([]string, error) {
	if request.All == (len(request.IDs) > 0) {
		return nil, route.Errorf(http.StatusBadRequest, "confirm either some IDs from `muster token list`, or all")
	}
	ids := request.IDs
	if request.All {
		view, err := s.records.Sync(ctx)
		if err != nil {
			return nil, err
		}
		ids = s.Suspended(view)
		if err := s.records.Update(ctx, confirmAllLogins); err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		if err := s.records.Update(ctx, func(tx *store.Tx) error {
			namespace, isLogins := strings.CutPrefix(id, api.LoginsPrefix)
			switch {
			case isLogins && request.All:
				// Retired groups are not let in by a word about a restore.
				return nil
			case isLogins:
				return confirmLogins(tx, namespace)
			case request.All && record.Tokens.Get(tx, id) == nil:
				return nil
			}
			return confirmToken(tx, id)
		}); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func confirmToken(tx *store.Tx, id string) error {
	token := record.Tokens.Get(tx, id)
	switch {
	case token == nil || token.IsOrphaned(tx):
		return noToken(id)
	case !token.IsSuspended():
		return nil
	}
	confirmed := *token
	confirmed.SecretHash, confirmed.SuspendedHash = token.SuspendedHash, ""
	return record.Tokens.Put(tx, &confirmed)
}

// confirmLogins lifts one suspension at a time, that of a restore first.
func confirmLogins(tx *store.Tx, namespace string) error {
	tenant := record.ActiveTenant(tx, namespace).DeepCopy()
	if tenant == nil {
		return route.Errorf(http.StatusNotFound, "namespace %.63q has no Tenant, so it has no logins to confirm; `muster token list` shows the IDs", namespace)
	}
	if !record.RestoreSuspendsLogins(tx, namespace) {
		record.RetiredGroups.Delete(tx, namespace)
		return nil
	}
	metav1.SetMetaDataAnnotation(&tenant.ObjectMeta, api.AnnotationLoginsConfirmed, string(record.Restores.Get(tx, record.SiteName).UID))
	return record.Tenants.Put(tx, tenant)
}

func confirmAllLogins(tx *store.Tx) error {
	restore := record.Restores.Get(tx, record.SiteName)
	if restore == nil {
		return nil
	}
	confirmed := *restore
	confirmed.SuspendsLogins = false
	return record.Restores.Put(tx, &confirmed)
}
