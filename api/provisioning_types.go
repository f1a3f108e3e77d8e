package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Provisioning holds the site's settings for installing hosts.
type Provisioning struct {
	// Image is installed on a host that names none.
	Image string `json:"image,omitempty"`
	// Discover boots the installer on any unknown machine that asks the network, and shows it as a Discovered Host. Its disks are not written to.
	Discover bool `json:"discover,omitempty"`
	// SSHKeys are lines of authorized_keys. They may log in as root on every host that is installed from now on.
	SSHKeys []string `json:"sshKeys,omitempty"`
}

// HostBoot says how a machine boots the installer.
type HostBoot struct {
	// MAC is that of the card that boots from the network. By default any card that the BMC lists may.
	MAC string `json:"mac,omitempty"`
	// Method is network or media. By default it is media if the BMC has virtual media.
	Method BootMethod `json:"method,omitempty"`
}

// BootMethod is a way to boot the installer.
type BootMethod string

// The boot methods.
const (
	// BootNetwork is PXE or UEFI HTTP boot.
	BootNetwork BootMethod = "network"
	// BootMedia is Redfish virtual media.
	BootMedia BootMethod = "media"
)

// HostOS says what to install, and where. Setting it installs nothing: `muster host install` does.
type HostOS struct {
	// Image is the Image's name; by default the site's.
	Image string `json:"image,omitempty"`
	// Disk picks the system's disk. It is needed where a machine has several.
	Disk DiskHint `json:"disk,omitzero"`
}

// DiskHint must match exactly one disk, in every field that is set.
type DiskHint struct {
	// Serial is the whole serial number.
	Serial string `json:"serial,omitempty"`
	// WWN is the world-wide name, with or without 0x, naa. or eui. before it.
	WWN string `json:"wwn,omitempty"`
	// Model is a part of the model's name.
	Model string `json:"model,omitempty"`
	// MinSize is the least capacity, such as 200Gi.
	MinSize *resource.Quantity `json:"minSize,omitempty"`
	// Rotational asks for a spinning disk, or with false for a solid-state one.
	Rotational *bool `json:"rotational,omitempty"`
}

// HostUplink is how a host that Muster installs reaches the network, in the installer and after it.
type HostUplink struct {
	// PrefixLength makes spec.address a static address. Without it the host asks by DHCP.
	PrefixLength int32 `json:"prefixLength,omitempty"`
	// Gateway is the default router of a static address.
	Gateway string `json:"gateway,omitempty"`
	// Nameservers are IP addresses.
	Nameservers []string `json:"nameservers,omitempty"`
	// Bond joins several cards.
	Bond *Bond `json:"bond,omitempty"`
	// VLAN is the tag of the host's network, if its switch port has it tagged.
	VLAN int32 `json:"vlan,omitempty"`
}

// Bond is several network cards that work as one.
type Bond struct {
	// MACs are the cards' permanent addresses.
	MACs []string `json:"macs"`
	// Mode is a mode of Linux's bonding driver, such as 802.3ad; by default active-backup.
	Mode string `json:"mode,omitempty"`
}

// InstalledOS is what Muster has installed on a host.
type InstalledOS struct {
	// Image is the Image's name.
	Image string `json:"image"`
	// Disk names the system's disk: by its WWN, or else its serial number, or else its path.
	Disk string `json:"disk"`
	// Time is when the new system first reported.
	Time metav1.Time `json:"time"`
	// FirmwareBoots is how many it took, from the order to that report.
	FirmwareBoots int32 `json:"firmwareBoots"`
}

// Erasure is the last time that all of a host's local disks were erased.
type Erasure struct {
	// Time is when the last disk was done.
	Time metav1.Time `json:"time"`
	// Disks has every local disk.
	Disks []ErasedDisk `json:"disks"`
}

// ErasedDisk is a disk that was erased, and whose samples were read back.
type ErasedDisk struct {
	// Serial is the disk's serial number, or else its WWN or its path.
	Serial string `json:"serial"`
	// Method is sanitize, secure-format, discard or overwrite.
	Method EraseMethod `json:"method"`
}

// EraseMethod is a way to erase a disk.
type EraseMethod string

// The methods, from the best to the last resort.
const (
	EraseSanitize     EraseMethod = "sanitize"
	EraseSecureFormat EraseMethod = "secure-format"
	EraseDiscard      EraseMethod = "discard"
	EraseOverwrite    EraseMethod = "overwrite"
)

// InstallRequest orders a host installed.
// +kubebuilder:object:generate=false
type InstallRequest struct {
	// Image is by default the host's, or else the site's.
	Image string `json:"image,omitempty"`
	// Erase erases every local disk first.
	Erase bool `json:"erase,omitempty"`
}

// HostInstalled is the condition of a host that Muster has installed or was told to. While it is false, it has the step or the failure.
const HostInstalled = "Installed"

// ReasonInstallFailed on HostInstalled means that the order has ended, and waits for an administrator.
const ReasonInstallFailed = "Failed"
