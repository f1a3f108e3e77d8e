package api

import "k8s.io/apimachinery/pkg/api/resource"

// Disk is one of a machine's block devices.
type Disk struct {
	// Name is the kernel's, such as nvme0n1. It may be another after a reboot.
	Name string `json:"name"`
	// Serial is the disk's serial number.
	Serial string `json:"serial,omitempty"`
	// WWN is its world-wide name.
	WWN string `json:"wwn,omitempty"`
	// Path is where it is attached, such as pci-0000:00:04.0. It names a disk that has neither serial nor WWN.
	Path string `json:"path,omitempty"`
	// Model is the maker's name for it.
	Model string `json:"model,omitempty"`
	// Size is its capacity.
	Size resource.Quantity `json:"size"`
	// SectorSize is the logical one, in bytes.
	SectorSize int32 `json:"sectorSize,omitempty"`
	// Rotational is true for a spinning disk.
	Rotational bool `json:"rotational,omitempty"`
	// Removable is true for a stick, a card or a BMC's virtual disk. Muster writes to none.
	Removable bool `json:"removable,omitempty"`
	// Remote is true for a disk that is reached over a network or a SAN. Muster writes to none.
	Remote bool `json:"remote,omitempty"`
}

// NIC is one of a machine's network cards.
type NIC struct {
	// Name is the kernel's.
	Name string `json:"name"`
	// MAC is the permanent address.
	MAC string `json:"mac"`
	// SpeedMbps is the link's speed, if it is up and the driver knows.
	SpeedMbps int32 `json:"speedMbps,omitempty"`
	// Neighbor is what the other end of the cable says of itself by LLDP.
	Neighbor *Neighbor `json:"neighbor,omitempty"`
}

// Neighbor is a switch's port.
type Neighbor struct {
	// System is the switch's name, or else its chassis ID.
	System string `json:"system"`
	// Port is the port's ID.
	Port string `json:"port"`
}

// Accelerator is a kind of GPU or similar card.
type Accelerator struct {
	// Vendor is the maker's name, or its PCI ID.
	Vendor string `json:"vendor"`
	// Model is the product's name, or its PCI ID.
	Model string `json:"model"`
	// Count is how many the machine has.
	Count int32 `json:"count"`
}
