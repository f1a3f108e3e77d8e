package protocol

import (
	"net/netip"
	"time"

	"github.com/muster/muster/api"
)

// An installer posts its InstallerReport every few seconds, to any manager, and each answer is its InstallerPlan.
// It gets its order's disk with the report's Secret as the header InstallerHeader.
const (
	InstallerPath     = "/installer/v1/report"
	InstallerDiskPath = "/installer/v1/disk"
	InstallerHeader   = "Muster-Installer"
)

// InstallerConfigFile is where the initramfs has the InstallerConfig.
const InstallerConfigFile = "/muster.json"

// InstallerConfig is what an installer needs to reach a manager. Over PXE, anyone who reaches the boot server may read it.
type InstallerConfig struct {
	Servers []string `json:"servers"`
	// Authority is as in Token.
	Authority string `json:"authority"`
	// Token ties a machine that a BMC has started to that one boot. MAC is the card that one booted from the network by.
	Token  string `json:"token,omitempty"`
	MAC    string `json:"mac,omitempty"`
	Uplink Uplink `json:"uplink"`
}

// Uplink is a host's way to the network. Every MAC is a permanent one, in lower case.
type Uplink struct {
	// MACs has the one card, or with BondMode the bond's. Without any, the installer finds the card that reaches a manager.
	MACs     []string `json:"macs,omitempty"`
	BondMode string   `json:"bondMode,omitempty"`
	VLAN     int      `json:"vlan,omitempty"`
	// Address is the zero value for DHCP.
	Address     netip.Prefix `json:"address,omitzero"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	Nameservers []netip.Addr `json:"nameservers,omitempty"`
}

// InstallerReport is the whole state of an installer.
type InstallerReport struct {
	// Secret is made at each boot. A manager gives an order to one Secret only.
	Secret string `json:"secret"`
	// Token and MAC are those of the InstallerConfig.
	Token string `json:"token,omitempty"`
	MAC   string `json:"mac,omitempty"`
	// Facts, and the InstallerConfig's Uplink, are sent until the installer has an order.
	Facts  *api.HostFacts `json:"facts,omitempty"`
	Uplink Uplink         `json:"uplink,omitzero"`

	// Order is the ID of the order that the rest refers to.
	Order string      `json:"order,omitempty"`
	Step  InstallStep `json:"step,omitempty"`
	// Detail is the disk that the step is at, or the like. Percent is how far the step has come.
	Detail  string `json:"detail,omitempty"`
	Percent int    `json:"percent,omitempty"`
	// Target is the disk that the installer has chosen. It writes nothing until its order has the same.
	Target *InstallTarget `json:"target,omitempty"`
	// Erased is set once every local disk is.
	Erased []api.ErasedDisk `json:"erased,omitempty"`
	// Kexec says, at StepEntering, that the new system is entered without the firmware.
	Kexec bool `json:"kexec,omitempty"`
	// Failure ends the order at Step. Log is then the end of the installer's log.
	Failure string `json:"failure,omitempty"`
	Log     string `json:"log,omitempty"`
}

// InstallStep is what an installer is doing.
type InstallStep string

// The steps, in order. An order that only erases ends with StepSwitchingOff, and any other with StepEntering.
const (
	StepChoosingDisk InstallStep = "choosing the disk"
	StepErasing      InstallStep = "erasing"
	StepWriting      InstallStep = "writing the image"
	StepConfiguring  InstallStep = "setting up the system"
	StepEntering     InstallStep = "starting the new system"
	StepSwitchingOff InstallStep = "switching off"
)

// InstallTarget is the system's disk.
type InstallTarget struct {
	// Disk is its api.Disk.ID.
	Disk string `json:"disk"`
	// DataOffset is the byte at which the data partition begins. It runs to the disk's end, and the image lies before it.
	// The store keeps this, because writing an image replaces the partition table.
	DataOffset int64 `json:"dataOffset"`
}

// InstallerPlan is a manager's answer.
type InstallerPlan struct {
	Now time.Time `json:"now"`
	// Order is nil while there is nothing to do.
	Order *InstallOrder `json:"order,omitempty"`
}

// InstallOrder is one attempt to erase or install a host.
type InstallOrder struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	// Erase is for every local disk. It fails unless the Known ones are among them.
	Erase bool       `json:"erase,omitempty"`
	Known []api.Disk `json:"known,omitempty"`
	// Image is nil for an order that only erases.
	Image *api.ImageDisk `json:"image,omitempty"`
	Hint  api.DiskHint   `json:"hint,omitzero"`
	// Target is the disk that this or an earlier order has taken, and whose content may be written over. Without Erase, no other is.
	Target *InstallTarget `json:"target,omitempty"`
	// KeepData keeps Target's data partition, with the host's identity.
	KeepData bool `json:"keepData,omitempty"`
	NoKexec  bool `json:"noKexec,omitempty"`

	// Servers and JoinToken enrol the new system. The token is empty with KeepData.
	Servers   []string `json:"servers,omitempty"`
	JoinToken string   `json:"joinToken,omitempty"`
	SSHKeys   []string `json:"sshKeys,omitempty"`
}

// InstalledFile is where a system that Muster has installed has the ID of its InstallOrder, on one line.
const InstalledFile = "/etc/muster/installed"
