package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// SiteConfigs has at most one record, api.SiteConfigName.
var SiteConfigs = declare[api.SiteConfig](store.Kind{Name: "siteconfigs"})

// BackupFailures are named after a manager. One exists while that manager cannot keep a backup on its disk.
var BackupFailures = declare[BackupFailure](store.Kind{Name: "backupfailures", Since: 2})

// BackupFailure is why a manager's last backup failed.
type BackupFailure struct {
	metav1.ObjectMeta `json:"metadata"`

	Cause string `json:"cause"`
}

// SiteBackup returns the SiteConfig's spec.backup, whose zero value stands for the defaults.
func SiteBackup(view store.View) api.SiteBackup {
	if config := SiteConfigs.Get(view, api.SiteConfigName); config != nil {
		return config.Spec.Backup
	}
	return api.SiteBackup{}
}
