package inventory

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	pciAddress = regexp.MustCompile(`^[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	// fixedDevice is named by firmware or a hypervisor: a device tree's, Xen's or Hyper-V's.
	fixedDevice  = regexp.MustCompile(`^([0-9a-f]+\.[a-z][\w-]*|vbd-\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)
	ataPort      = regexp.MustCompile(`^ata\d+$`)
	usbInterface = regexp.MustCompile(`^\d+-([\d.]+:[\d.]+)$`)
	nvdimmSpace  = regexp.MustCompile(`^(namespace|btt|pfn)\d+\.\d+$`)
)

// pathOf says where a disk is attached, much as udev does. It leaves out every number that depends on the order in which drivers found things.
func pathOf(block node, lineage []node) string {
	var parts []string
	for _, n := range lineage {
		name := n.name()
		switch scsi := scsiDevice.FindStringSubmatch(name); {
		case pciAddress.MatchString(name):
			parts = []string{"pci", name}
		case fixedDevice.MatchString(name):
			parts = []string{"platform", name}
		case nvdimmSpace.MatchString(name):
			parts = []string{"pmem", cmp.Or(n.text("uuid"), name)}
		case parts == nil:
		case ataPort.MatchString(name):
			parts = append(parts, "ata", n.at("ata_port", name).text("port_no"))
		case usbInterface.MatchString(name):
			parts = append(parts, "usb", usbInterface.FindStringSubmatch(name)[1])
		case nvmeController.MatchString(name):
			parts = append(parts, "nvme", block.text("nsid"))
		case scsi != nil && n.text("sas_address") != "" && strings.Contains(string(n), "end_device-"):
			parts = append(parts, "sas", n.text("sas_address"), "lun", scsi[3])
		case scsi != nil:
			parts = append(parts, "scsi", "0:"+strings.Join(scsi[1:], ":"))
		}
	}
	return strings.Join(parts, "-")
}
