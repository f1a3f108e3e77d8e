package backup

import (
	"fmt"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// Records is as much of a store.View as a status needs.
type Records interface {
	Get(kind *store.Kind, key string) store.Object
	Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object]
}

// Status returns the SiteConfig's status or, if none has been written, what its status would be.
func Status(records Records) api.SiteConfigStatus {
	if config, _ := records.Get(record.SiteConfigs.Kind, api.SiteConfigName).(*api.SiteConfig); config != nil {
		return config.Status
	}
	conditions := []metav1.Condition{OnManagers(records), NoDestination()}
	for i := range conditions {
		// Nothing else is stored that could say since when.
		if conditions[i].LastTransitionTime.IsZero() {
			conditions[i].LastTransitionTime = founded(records)
		}
	}
	return api.SiteConfigStatus{Conditions: conditions}
}

func founded(records Records) metav1.Time {
	if site, _ := records.Get(record.Sites.Kind, record.SiteName).(*record.Site); site != nil {
		if authority, err := pki.ParseCertificate(site.FirstAuthority()); err == nil {
			return metav1.NewTime(authority.NotBefore.Add(pki.Backdate))
		}
	}
	return metav1.Time{}
}

// OnManagers returns the condition api.SiteBackedUp.
func OnManagers(records Records) metav1.Condition {
	if restore, _ := records.Get(record.Restores.Kind, record.SiteName).(*record.Restore); restore != nil && restore.Frozen {
		return Frozen(api.SiteBackedUp)
	}
	for object := range records.Scan(record.BackupFailures.Kind, "", "") {
		if failure := object.(*record.BackupFailure); records.Get(record.Members.Kind, failure.Name) != nil {
			return metav1.Condition{
				Type: api.SiteBackedUp, Status: metav1.ConditionFalse, Reason: api.ReasonBackupFailed, LastTransitionTime: failure.CreationTimestamp,
				Message: fmt.Sprintf("manager %s cannot keep a backup of the site: %s. It keeps trying; check its disk and its log", failure.Name, failure.Cause),
			}
		}
	}
	return metav1.Condition{
		Type: api.SiteBackedUp, Status: metav1.ConditionTrue, Reason: api.ReasonReady,
		Message: "each manager keeps backups in the directory " + DirName + " of its data directory",
	}
}

// NoDestination returns the condition api.SiteCopiedOffSite of a site without spec.backup.to.
func NoDestination() metav1.Condition {
	return metav1.Condition{
		Type: api.SiteCopiedOffSite, Status: metav1.ConditionFalse, Reason: api.ReasonNoDestination,
		Message: "the site's backups and its clusters' snapshots are only on the managers' disks, and would be lost with them. " +
			"Set spec.backup.to of the SiteConfig " + api.SiteConfigName + " to s3://BUCKET/PREFIX or file:///DIRECTORY, and keep a copy of encryption.key elsewhere",
	}
}

// Frozen returns either condition of a site that was restored and not yet resumed.
func Frozen(conditionType string) metav1.Condition {
	return metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, Reason: api.ReasonFrozen,
		Message: "the site was restored, and takes no backup until an administrator has run `muster restore resume`",
	}
}
