package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Image pins an operating system's disk, and the files that boot the installer. Managers serve both. Its spec never changes.
// +kubebuilder:object:root=true
type Image struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec lists the files. `muster image add` writes it.
	Spec ImageSpec `json:"spec"`
}

// ImageList is a list of Images.
// +kubebuilder:object:root=true
type ImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Image `json:"items"`
}

// ImageSpec lists an Image's files.
type ImageSpec struct {
	// Architecture is amd64 or arm64.
	Architecture string `json:"architecture"`
	// Disk is what is written to a host.
	Disk ImageDisk `json:"disk"`
	// Installer has the files that boot the installer. An Image without them borrows those of the site's default Image, or else of the newest that has any.
	Installer []InstallerFile `json:"installer,omitempty"`
}

// ImageDisk is a whole disk with a GPT, raw and compressed with zstd.
type ImageDisk struct {
	// Digest is that of the compressed file: sha256: followed by 64 hexadecimal digits.
	Digest string `json:"digest"`
	// Size is the compressed file's length in bytes.
	Size int64 `json:"size"`
	// RawSize is the disk's length in bytes.
	RawSize int64 `json:"rawSize"`
	// SectorSize is 512 or 4096. The image is written only to a disk with the same.
	SectorSize int32 `json:"sectorSize"`
}

// InstallerFile is one file that boots the installer.
type InstallerFile struct {
	// Name is kernel, initramfs, shim, grub-net, grub-cd or ipxe.
	Name string `json:"name"`
	// Digest is sha256: followed by 64 hexadecimal digits.
	Digest string `json:"digest"`
	// Size is the length in bytes.
	Size int64 `json:"size"`
}

// The names of the installer's files.
const (
	// InstallerKernel is a distribution's signed kernel.
	InstallerKernel = "kernel"
	// InstallerInitramfs has that kernel's modules, firmware, and the programs that the installer runs. A manager adds Muster itself.
	InstallerInitramfs = "initramfs"
	// InstallerShim is the first program that UEFI loads, and InstallerGRUBNet and InstallerGRUBCD are the signed loaders that it starts.
	InstallerShim    = "shim"
	InstallerGRUBNet = "grub-net"
	InstallerGRUBCD  = "grub-cd"
	// InstallerIPXE is the loader for a BIOS.
	InstallerIPXE = "ipxe"
)
