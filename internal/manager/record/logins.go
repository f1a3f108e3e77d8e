package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// LoginMigrations has at most one record, SiteName.
var LoginMigrations = declare[LoginMigration](store.Kind{Name: "loginmigrations", Since: 2})

// LoginMigration says that the SiteConfig's logins name the tenants that had them in format 1, in which all did.
type LoginMigration struct {
	metav1.ObjectMeta `json:"metadata"`
}
