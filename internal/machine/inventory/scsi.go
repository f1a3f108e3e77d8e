package inventory

import (
	"cmp"
	"encoding/binary"
	"regexp"
	"slices"

	"github.com/muster/muster/api"
)

var (
	scsiDevice = regexp.MustCompile(`^\d+:(\d+):(\d+):(\d+)$`)
	scsiHost   = regexp.MustCompile(`^host\d+$`)
	// sanHop is an iSCSI session, a Fibre Channel port, or an adapter that a program on this machine makes up.
	sanHop = regexp.MustCompile(`^(session\d+|rport-.*|tcm_loop_\d+|pseudo_\d+)$`)
)

// isSCSIDisk is true of the types block, simplified block and zoned.
func isSCSIDisk(device node) bool {
	return slices.Contains([]string{"0", "14", "20"}, device.text("type"))
}

// describeSCSI also serves SATA, SAS, USB and RAID volumes, all of which Linux presents as SCSI.
func describeSCSI(disk *api.Disk, root, device node, lineage []node) {
	disk.Serial, disk.Model, disk.WWN = clean(string(vpdPage(device, "vpd_pg80"))), device.text("model"), wwnOf(device.text("wwid"))
	// Page 89 holds a SATA drive's answer to IDENTIFY DEVICE.
	if page := vpdPage(device, "vpd_pg89"); len(page) >= 56+512 {
		identify := page[56:]
		// SCSI has room for only 16 characters of the model.
		disk.Serial, disk.Model = cmp.Or(disk.Serial, ataText(identify[20:40])), cmp.Or(ataText(identify[54:94]), disk.Model)
		// Some kernels call every drive in a hot-plug bay removable.
		disk.Removable = disk.Removable && identify[0]&0x80 != 0
	}
	// Only storage arrays have target port groups. That finds those on SAS cables too.
	inquiry := device.bytes("inquiry")
	disk.Remote = len(inquiry) > 5 && inquiry[5]&0x30 != 0 || slices.ContainsFunc(lineage, named(sanHop))
	if i := slices.IndexFunc(lineage, named(scsiHost)); i >= 0 {
		host, classes := lineage[i].name(), root.at("sys/class")
		for _, transport := range []string{"iscsi_host", "fc_host", "srp_host"} {
			disk.Remote = disk.Remote || classes.at(transport).has(host)
		}
		// This driver calls all its RAID volumes removable.
		disk.Removable = disk.Removable && classes.at("scsi_host", host).text("proc_name") != "aacraid"
	}
}

// vpdPage returns a page of vital product data without its header.
func vpdPage(device node, name string) []byte {
	page := device.bytes(name)
	if len(page) < 4 {
		return nil
	}
	return page[4:min(len(page), 4+int(binary.BigEndian.Uint16(page[2:])))]
}

// ataText reads a string in which each two bytes are swapped.
func ataText(swapped []byte) string {
	text := make([]byte, len(swapped))
	for i := range text {
		text[i] = swapped[i^1]
	}
	return clean(string(text))
}
