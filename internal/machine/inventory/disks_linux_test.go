package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

const (
	card = "pci0000:00/0000:00:01.0/0000:3b:00.0"
	lun  = "/host2/target2:0:1/2:0:1:0"
	sata = card + "/ata3/host2/target2:0:0/2:0:0:0"
)

func (s tree) disks() []api.Disk {
	disks, err := Disks(s.root)
	s.must(err)
	return disks
}

func (s tree) verdicts() string {
	var verdicts []string
	for _, disk := range s.disks() {
		verdict := "local"
		if disk.Remote {
			verdict = "remote"
		} else if disk.Removable {
			verdict = "removable"
		}
		verdicts = append(verdicts, disk.Name+" "+verdict)
	}
	return strings.Join(verdicts, ", ")
}

func TestWhichDisksMayBeErased(t *testing.T) {
	removable := func(s tree) { s.write("block/sda", "removable=1") }
	onHostOf := func(class string) func(tree) {
		return func(s tree) { s.scsi(card+lun, "sda"); s.write("class/" + class + "/host2") }
	}
	scsiAt := func(device string, attributes ...string) func(tree) {
		return func(s tree) { s.scsi(device, "sda", attributes...) }
	}
	for name, c := range map[string]struct {
		build func(tree)
		want  string
	}{
		"a RAID volume that is called virtual": {scsiAt(card+lun, "model=Virtual Disk", "inquiry=\x00\x00\x05\x02\x5b\x00"), "sda local"},
		"SATA in a hot-plug bay":               {func(s tree) { s.scsi(sata, "sda", identify(0x40, "", "")); removable(s) }, "sda local"},
		"an Adaptec volume": {func(s tree) {
			s.scsi(card+lun, "sda")
			s.write("class/scsi_host/host2", "proc_name=aacraid")
			removable(s)
		}, "sda local"},
		"eMMC": {func(s tree) {
			s.write("devices/platform/fe310000.mmc/mmc0:1", "type=MMC")
			s.block("platform/fe310000.mmc/mmc0:1", "mmcblk0")
		}, "mmcblk0 local"},
		"NVMe with a spare port":  {func(s tree) { s.subsystem("nvme0n1", card+"/nvme/nvme0 pcie") }, "nvme0n1 local"},
		"a cartridge":             {func(s tree) { s.scsi(sata, "sda", identify(0x80, "", "")); removable(s) }, "sda removable"},
		"a removable SCSI medium": {func(s tree) { s.scsi(card+lun, "sda"); removable(s) }, "sda removable"},
		"USB that says it is not": {scsiAt(card + "/usb1/1-4/1-4:1.0" + lun), "sda removable"},
		"an SD card": {func(s tree) {
			s.write("devices/platform/sd/mmc0:1", "type=SD")
			s.block("platform/sd/mmc0:1", "mmcblk0")
		}, "mmcblk0 removable"},
		"Thunderbolt": {func(s tree) {
			s.subsystem("nvme0n1", card+"/nvme/nvme0 pcie")
			s.write("devices/"+card, "removable=removable")
		}, "nvme0n1 removable"},
		"iSCSI":                         {scsiAt("platform/host2/session1/target2:0:0/2:0:0:1"), "sda remote"},
		"iSCSI in a card":               {onHostOf("iscsi_host"), "sda remote"},
		"Fibre Channel":                 {scsiAt(card + "/host2/rport-2:0-3/target2:0:0/2:0:0:1"), "sda remote"},
		"Fibre Channel, by class":       {onHostOf("fc_host"), "sda remote"},
		"SRP":                           {onHostOf("srp_host"), "sda remote"},
		"a program's target":            {scsiAt("tcm_loop_0/tcm_loop_adapter_0" + lun), "sda remote"},
		"an array on a SAS cable":       {scsiAt(card+lun, "inquiry=\x00\x00\x06\x32\x45\x10"), "sda remote"},
		"NVMe over TCP":                 {func(s tree) { s.subsystem("nvme1n1", "virtual/nvme-fabrics/ctl/nvme1 tcp") }, "nvme1n1 remote"},
		"NVMe on a fabric that is down": {func(s tree) { s.subsystem("nvme1n1") }, "nvme1n1 remote"},
		"NVMe over RDMA, without multipathing": {func(s tree) {
			s.write("devices/virtual/nvme-fabrics/ctl/nvme1", "transport=rdma")
			s.block("virtual/nvme-fabrics/ctl/nvme1", "nvme1n1")
		}, "nvme1n1 remote"},
		"a namespace of two controllers": {func(s tree) {
			s.subsystem("nvme0n1", card+"/nvme/nvme0 pcie", "pci0000:80/0000:81:00.0/nvme/nvme1 pcie")
		}, "nvme0n1 remote"},
		"a namespace that another machine has too": {func(s tree) {
			s.subsystem("nvme0n1", card+"/nvme/nvme0 pcie")
			s.write("block/nvme0c0n1", "ana_state=optimized")
		}, "nvme0n1 remote"},
		"two paths to one disk": {func(s tree) {
			s.scsi(card+lun, "sda", "wwid=naa.5000c50000000001")
			s.scsi(card+"/host2/target2:0:2/2:0:2:0", "sdb", "wwid=naa.5000c50000000001", "vpd_pg80="+page(0x80, "sda"))
		}, "sda remote"},
		"Ceph and its like": {func(s tree) { s.block("rbd/0", "rbd0"); s.block("virtual", "nbd0"); s.block("virtual", "drbd0") }, "drbd0 remote, nbd0 remote, rbd0 remote"},
		"no disks at all": {func(s tree) {
			for _, name := range []string{"loop0", "zram0", "dm-0", "md127", "bcache0", "zd0", "ram0"} {
				s.block("virtual", name)
			}
			s.scsi(sata, "sr0", "type=5")
			s.scsi(card+"/host2/target2:0:3/2:0:3:0", "sdb", "type=7")
			s.block("platform/mmc/mmc0:1", "mmcblk0boot0")
			s.scsi(card+lun, "sda")
			s.write("block/sda", "size=0")
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTree(t)
			if c.build(s); s.verdicts() != c.want {
				t.Errorf("got %q, want %q", s.verdicts(), c.want)
			}
		})
	}
}

// Each machine is built twice, with other numbers wherever the kernel counts things as it finds them.
func TestADiskKeepsItsIDThroughAReboot(t *testing.T) {
	scsi := func(n int, between string) string {
		return fmt.Sprintf("/host%d%s/target%[1]d:0:0/%[1]d:0:0:0", n, between)
	}
	for want, build := range map[string]func(s tree, n int){
		"|root||pci-0000:3b:00.0": func(s tree, n int) {
			s.block(fmt.Sprint(card, "/virtio", n), fmt.Sprintf("vd%c", 'a'+n), "serial=root")
		},
		"|||pci-0000:3b:00.0": func(s tree, n int) { s.block(fmt.Sprint(card, "/virtio", n), "vda", "serial=") },
		"naa.5002538e00000001|S45X1|Maker SSD 883 DCT 960GB|pci-0000:3b:00.0-ata-2-scsi-0:0:0:0": func(s tree, n int) {
			port := fmt.Sprint("ata", n+2)
			s.write("devices/"+card+"/"+port+"/ata_port/"+port, "port_no=2")
			s.scsi(card+"/"+port+scsi(n, ""), "sda", "vpd_pg80=", "model=Maker SSD 883 DC", "wwid=naa.5002538E00000001", identify(0x40, "S45X1", "Maker SSD 883 DCT 960GB"))
		},
		"|sda||pci-0000:3b:00.0-sas-0x5000c5-lun-0": func(s tree, n int) {
			s.scsi(fmt.Sprintf("%s/host0/port-0:%d/end_device-0:%[2]d/target0:0:%[2]d/0:0:%[2]d:0", card, n), "sda", "sas_address=0x5000c5", "wwid=t10.ATA  X  Y")
		},
		"eui.0025380000000001|S1|Fast Drive|pci-0000:3b:00.0-nvme-1": func(s tree, n int) {
			if n == 0 {
				s.subsystem("nvme0n1", card+"/nvme/nvme0 pcie")
				return
			}
			s.write("devices/"+card+"/nvme/nvme3", "transport=pcie", "serial=S1", "model=Fast Drive")
			s.block(card+"/nvme/nvme3", "nvme3n1", "nsid=1", "wwid=eui.0025380000000001")
		},
		"|||platform-a003e00.virtio_mmio": func(s tree, n int) {
			s.block(fmt.Sprint("platform/a003e00.virtio_mmio/virtio", n), "vda", "serial=0000")
		},
	} {
		for n := range 2 {
			s := newTree(t)
			build(s, n)
			disk := s.disks()[0]
			if got := strings.Join([]string{disk.WWN, disk.Serial, disk.Model, disk.Path}, "|"); got != want || disk.Size.String() != "1Gi" || disk.SectorSize != 512 {
				t.Errorf("boot %d: got %q of %+v, want %q", n, got, disk, want)
			}
		}
	}
}

func TestNoTwoDisksShareAnID(t *testing.T) {
	s := newTree(t)
	s.write("devices/"+card+"/nvme/nvme0", "transport=pcie", "serial=one")
	s.block(card+"/nvme/nvme0", "nvme0n1", "nsid=1", "wwid=nvme.1b36-6f6e65-00000001")
	s.block(card+"/nvme/nvme0", "nvme0n2", "nsid=2", "wwid=eui.0000000000000000")
	s.scsi(card+lun, "sda", "wwid=naa.5001")
	s.scsi(sata, "sdb", "wwid=naa.5001")
	s.scsi(card+"/usb1/1-4/1-4:1.0"+lun, "sdc", "vpd_pg80="+page(0x80, "sda"))
	var ids []string
	for _, disk := range s.disks() {
		ids = append(ids, disk.ID())
	}
	if got, want := strings.Join(ids, " "), "pci-0000:3b:00.0-nvme-1 pci-0000:3b:00.0-nvme-2 sda sdb pci-0000:3b:00.0-usb-4:1.0-scsi-0:0:1:0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMissingSysfsIsNoMachineWithoutDisks(t *testing.T) {
	if _, err := Disks(t.TempDir()); err == nil {
		t.Error("no error")
	}
}
