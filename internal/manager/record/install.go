package record

import (
	"cmp"
	"crypto/rand"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Installs are named after their Host, and go with it. They are sealed for an Attempt's Token.
var Installs = declare[Install](store.Kind{Name: "installs", Since: 2, Sealed: true, Indexes: []*store.Index{installsByHandle}})

// Install is what Muster has written to one host, and what it has been told to.
type Install struct {
	metav1.ObjectMeta `json:"metadata"`

	// OS is set from the new system's first report until the disk is written to outside a claim.
	OS *api.InstalledOS `json:"os,omitempty"`
	// Chosen is the Image that an administrator last named in an order.
	Chosen string `json:"chosen,omitempty"`
	// Target is the disk that Muster has taken for the system.
	Target    *protocol.InstallTarget `json:"target,omitempty"`
	LastErase *api.Erasure            `json:"lastErase,omitempty"`
	// Disks are the local ones that the system had before any tenant.
	Disks []api.Disk `json:"disks,omitempty"`
	// NoKexec is set for good once a system has failed to come up that way.
	NoKexec bool `json:"noKexec,omitempty"`

	// Discovered is true until an administrator accepts the host. Met is when its installer first reported.
	Discovered bool      `json:"discovered,omitempty"`
	Met        time.Time `json:"met,omitzero"`
	// MACs are the cards that may boot, as the BMC or discovery found them.
	MACs []string `json:"macs,omitempty"`
	// Facts are the installer's, until an agent reports.
	Facts *api.HostFacts `json:"facts,omitempty"`
	// Installer is the hash of the Secret of the one installer that speaks for the host. Uplink is what that one booted with,
	// and BootedBy the address of the BMC that started it, if any did.
	Installer string          `json:"installer,omitempty"`
	Uplink    protocol.Uplink `json:"uplink,omitzero"`
	BootedBy  string          `json:"bootedBy,omitempty"`

	Order *InstallOrder `json:"order,omitempty"`
}

// InstallOrder stands until it is carried out, or replaced. One that has failed stays, and keeps the host from placements.
type InstallOrder struct {
	// Image is empty for an order that only erases.
	Image string `json:"image,omitempty"`
	// Erase gives way to Erased once every disk is.
	Erase  bool `json:"erase,omitempty"`
	Erased bool `json:"erased,omitempty"`
	// Known are the disks that an erase must find.
	Known []api.Disk `json:"known,omitempty"`
	// Attended is set on an administrator's order. Only then may the machine be one without a BMC.
	Attended bool `json:"attended,omitempty"`
	// Claim is set on a reinstall within that claim, which keeps the data partition.
	Claim string `json:"claim,omitempty"`
	// Cause says who gave the order, or why.
	Cause string `json:"cause"`

	// Attempts counts those that were begun, and Boots the times that Muster has had the firmware run.
	Attempts int     `json:"attempts,omitempty"`
	Boots    int32   `json:"boots,omitempty"`
	Attempt  Attempt `json:"attempt"`
	// Failure ends the order. Quarantined is set with it if a disk was not erased, or two machines claimed to be the host.
	Failure     string `json:"failure,omitempty"`
	Quarantined bool   `json:"quarantined,omitempty"`
}

// Attempt is one boot of the installer.
type Attempt struct {
	ID    string       `json:"id"`
	Stage InstallStage `json:"stage,omitempty"`
	// Since is when the Stage, or the installer's Step, began.
	Since time.Time `json:"since"`
	// Until ends the window that opens with StageBooting.
	Until time.Time `json:"until,omitzero"`
	// Waiting says why the attempt cannot begin.
	Waiting string `json:"waiting,omitempty"`

	Method api.BootMethod `json:"method,omitempty"`
	// Token is in the files that a BMC has the machine boot. It also names the ISO, which MediaServer serves.
	Token       string `json:"token,omitempty"`
	MediaServer string `json:"mediaServer,omitempty"`
	// Contested is set once a second installer has claimed to be the host.
	Contested bool `json:"contested,omitempty"`

	// These are the installer's last stored words, heard at Heard. Percent last changed at Moved.
	Step    protocol.InstallStep `json:"step,omitempty"`
	Detail  string               `json:"detail,omitempty"`
	Percent int                  `json:"percent,omitempty"`
	Heard   time.Time            `json:"heard,omitzero"`
	Moved   time.Time            `json:"moved,omitzero"`
	Kexec   bool                 `json:"kexec,omitempty"`
}

// InstallStage is how far an Attempt has come.
type InstallStage string

// The stages, in order.
const (
	// StageOrdered has done nothing to the machine.
	StageOrdered InstallStage = ""
	// StageStopping has the BMC switch the machine off, so that nothing which ran on it can pose as the installer.
	StageStopping InstallStage = "Stopping"
	// StageStarting has the BMC switch it on. From here on it is offered the installer.
	StageStarting InstallStage = "Starting"
	// StageBooting is the window in which an installer is given the order.
	StageBooting InstallStage = "Booting"
	StageRunning InstallStage = "Running"
	// StageEntering waits for the new system's own report. StageRestarting does so after a power cycle.
	StageEntering   InstallStage = "Entering"
	StageRestarting InstallStage = "Restarting"
)

// IsUnderWay reports whether there is an order that has not failed. A nil Install has none.
func (i *Install) IsUnderWay() bool { return i != nil && i.Order != nil && i.Order.Failure == "" }

// InstalledImage returns the Image that Muster has installed on a host, or "".
func InstalledImage(view store.View, host string) string {
	if install := Installs.Get(view, host); install != nil && install.OS != nil {
		return install.OS.Image
	}
	return ""
}

// EditInstall returns a copy of a host's record to change and put, or an empty one.
func EditInstall(view store.View, host string) *Install {
	install := *cmp.Or(Installs.Get(view, host), &Install{ObjectMeta: metav1.ObjectMeta{Name: host}})
	if install.Order != nil {
		install.Order = new(*install.Order)
	}
	return &install
}

// NewAttempt returns one that is yet to begin.
func NewAttempt() Attempt { return Attempt{ID: rand.Text(), Since: time.Now()} }

// OrderReinstall has a host that Muster installed reinstalled within its claim, keeping its data partition and its identity.
// It does nothing while an order is under way. The order is done when the Install has no Order, and its OS has the Image.
func OrderReinstall(tx *store.Tx, host, claim, image, cause string) error {
	install := EditInstall(tx, host)
	if install.IsUnderWay() || install.Target == nil {
		return nil
	}
	install.Order = &InstallOrder{Image: image, Claim: claim, Cause: cause, Attempt: NewAttempt()}
	return Installs.Put(tx, install)
}

// installsByHandle finds a host by what a booting machine presents.
var installsByHandle = indexBy(func(i *Install) []string {
	handles := append(unlessEmpty(i.Installer), i.MACs...)
	if i.Discovered {
		handles = append(handles, discoveredHandle)
	}
	if i.Order != nil {
		handles = append(handles, unlessEmpty(i.Order.Attempt.Token)...)
	}
	return handles
})

const discoveredHandle = "discovered"

// CountDiscovered returns how many hosts wait to be accepted.
func CountDiscovered(view store.View) (count int) {
	for range indexed(view, installsByHandle, discoveredHandle) {
		count++
	}
	return count
}

// InstallsWith returns the records that have a MAC, an attempt's Token, or the hash of an installer's Secret.
func InstallsWith(view store.View, handle string) (found []*Install) {
	for host := range indexed(view, installsByHandle, handle) {
		found = append(found, Installs.Get(view, host))
	}
	return found
}
