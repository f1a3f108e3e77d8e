package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SiteConfigName is the name of the one SiteConfig.
const SiteConfigName = "default"

// SiteConfig holds the site's own settings, and what every cluster gets unless its own spec says otherwise. There is one, named default,
// which is empty until it is written. The logins of its registries and its proxy reach only the tenants that they name, who can read them.
// +kubebuilder:object:root=true
type SiteConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the settings.
	Spec SiteConfigSpec `json:"spec,omitzero"`
	// Status says how the site's backups stand. It is read only, and tenants do not see it.
	Status SiteConfigStatus `json:"status,omitzero"`
}

// SiteConfigList is a list of SiteConfigs.
// +kubebuilder:object:root=true
type SiteConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []SiteConfig `json:"items"`
}

// SiteConfigSpec holds the site's settings, and its defaults for clusters.
type SiteConfigSpec struct {
	// Registries are as in a Cluster. Each Secret needs its namespace.
	Registries map[string]Registry `json:"registries,omitempty"`
	// Proxy is as in a Cluster. Its Secret needs its namespace.
	Proxy *Proxy `json:"proxy,omitempty"`
	// Backup says how often the site backs itself up, and where copies go. Tenants do not see it.
	Backup SiteBackup `json:"backup,omitzero" since:"2"`
	// SiteRanges are the clients that the scope "site" admits; by default the private ranges. A write that omits them leaves them as they are.
	SiteRanges []string `json:"siteRanges,omitempty" since:"2"`
	// HostReuse is erase, the default: a host that Muster installed is erased and reinstalled as it leaves a cluster, and any other
	// goes to another tenant only after `muster host clear`. With trust, a wipe is enough for both.
	HostReuse HostReuse `json:"hostReuse,omitempty" since:"2"`
	// Provisioning holds the settings for installing hosts.
	Provisioning Provisioning `json:"provisioning,omitzero" since:"2"`
	// BGP names the routers that hosts announce addresses to. Tenants do not see it.
	BGP BGP `json:"bgp,omitzero" since:"2"`
}

// HostReuse says when a host may go from one tenant to another.
type HostReuse string

// The choices. Empty means HostReuseErase.
const (
	HostReuseErase HostReuse = "erase"
	HostReuseTrust HostReuse = "trust"
)

// SiteBackup schedules backups of the site's own store. Every manager keeps them on its disk.
type SiteBackup struct {
	// Every is the time between scheduled backups; by default 1h.
	Every metav1.Duration `json:"every,omitzero"`
	// Keep is how many scheduled backups are kept, on each manager and at the destination; by default 48.
	Keep int32 `json:"keep,omitempty"`
	// To is s3://BUCKET/PREFIX or file:///DIRECTORY. Backups, clusters' snapshots and Releases' files are copied there, encrypted.
	To string `json:"to,omitempty"`
	// Credentials, for S3, names a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have AWS_SESSION_TOKEN,
	// and ca.crt with the endpoint's CA. No tenant can read or write that Secret, and it reaches no host.
	Credentials *SecretRef `json:"credentials,omitempty"`
	// Endpoint is the URL of the S3 server; by default Amazon's.
	Endpoint string `json:"endpoint,omitempty"`
	// Region is the bucket's; by default the server is asked.
	Region string `json:"region,omitempty"`
}

// Interval returns Every, or its default.
func (b SiteBackup) Interval() time.Duration { return cmp.Or(b.Every.Duration, time.Hour) }

// Kept returns Keep, or its default.
func (b SiteBackup) Kept() int { return int(cmp.Or(b.Keep, 48)) }

// SiteConfigStatus says how the site's backups stand.
type SiteConfigStatus struct {
	// Conditions are BackedUp and CopiedOffSite.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastCopy is the newest backup that was sent to spec.backup.to.
	LastCopy *BackupCopy `json:"lastCopy,omitempty"`
}

// BackupCopy is a backup of the site at a destination.
type BackupCopy struct {
	// To is the destination.
	To string `json:"to"`
	// Name is what `muster restore --backup` takes.
	Name string `json:"name"`
	// Taken is the instant that the backup holds.
	Taken metav1.Time `json:"taken"`
}

// The SiteConfig's conditions.
const (
	// SiteBackedUp is false while a manager cannot keep a backup on its disk.
	SiteBackedUp = "BackedUp"
	// SiteCopiedOffSite is true while spec.backup.to has a recent backup, with every file that it names.
	SiteCopiedOffSite = "CopiedOffSite"
)

// Why a SiteConfig's condition is false, besides ReasonFrozen and ReasonProgressing.
const (
	ReasonBackupFailed  = "BackupFailed"
	ReasonNoDestination = "NoDestination"
	ReasonCopyFailed    = "CopyFailed"
	ReasonCopyOverdue   = "CopyOverdue"
	ReasonFilesMissing  = "FilesMissing"
)
