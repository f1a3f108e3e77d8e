package debian

import (
	"context"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// diskModules find a local disk. Fibre Channel, iSCSI and NVMe over fabrics are left out, so the installer never sees a SAN's disks.
var diskModules = []string{
	"virtio_pci", "virtio_blk", "virtio_scsi", "vmw_pvscsi", "hv_storvsc", "xen-blkfront",
	"nvme", "vmd", "ahci", "ata_piix", "sd_mod", "mmc_block", "sdhci-pci", "sdhci-acpi",
	"megaraid_sas", "mpt3sas", "mpi3mr", "mptsas", "mptspi", "smartpqi", "hpsa", "aacraid", "arcmsr", "3w-9xxx", "3w-sas", "mvsas", "pm80xx", "isci",
	"xhci-pci", "ehci-pci", "uhci-hcd", "ohci-pci", "usb-storage", "uas",
}

// otherModules are the rest of what the installer has, with networkModules.
var otherModules = []string{
	"virtio_net", "vmxnet3", "hv_netvsc", "xen-netfront", "r8152", "ax88179_178a", "bonding", "8021q",
	"ext4", "xfs", "btrfs", "vfat", "nls_cp437", "nls_ascii", "nls_utf8", "nls_iso8859-1", "efivarfs",
	"crc32c_generic", "crc32c-intel", "crct10dif_generic", "crc64_rocksoft_generic", "xxhash_generic", "blake2b_generic",
	"nfit", "nd_pmem", "nd_btt", "nd_e820", "sg", "loop", "virtio-rng", "usbhid", "hid-generic",
}

var (
	networkModules = regexp.MustCompile(`^kernel/drivers/net/(ethernet|phy|mdio)/`)
	switchModules  = regexp.MustCompile(`/(mlxsw|prestera|rocker)/`)
)

// neededModules picks from a modules.dep the installer's modules, and those that they depend on.
func neededModules(dependencies string) (files []string) {
	for line := range strings.Lines(dependencies) {
		file, needs, _ := strings.Cut(line, ":")
		name, _, _ := strings.Cut(path.Base(file), ".")
		if slices.Contains(diskModules, name) || slices.Contains(otherModules, name) || networkModules.MatchString(file) && !switchModules.MatchString(file) {
			files = append(append(files, file), strings.Fields(needs)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// stageModules leaves each module compressed, so that a machine unpacks only those that it loads.
func (t tree) stageModules(ctx context.Context, kernel string) error {
	dir := "/usr/lib/modules/" + kernel + "/"
	if err := t.run(ctx, "depmod", kernel); err != nil {
		return err
	}
	dependencies, err := os.ReadFile(t.path(dir + "modules.dep"))
	if err != nil {
		return err
	}
	var modules []string
	for _, file := range neededModules(string(dependencies)) {
		modules = append(modules, dir+file)
	}
	wanted, err := output(t.command(ctx, append([]string{"modinfo", "--field=firmware"}, modules...)...))
	if err != nil {
		return err
	}
	files := slices.Concat(modules, t.find(dir+"modules.builtin", dir+"modules.builtin.modinfo", dir+"modules.order"))
	for name := range strings.FieldsSeq(wanted) {
		files = append(files, t.find("/usr/lib/firmware/"+name)...)
	}
	if err := t.stageFiles(ctx, files); err != nil {
		return err
	}
	return t.run(ctx, "depmod", "--basedir="+stage, kernel)
}
