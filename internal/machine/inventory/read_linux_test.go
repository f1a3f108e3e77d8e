package inventory

import (
	"maps"
	"reflect"
	"testing"

	"github.com/muster/muster/api"
)

func TestAServer(t *testing.T) {
	s := newTree(t)
	s.write("../proc", "meminfo=MemTotal:       4194500 kB\nMemFree: 1 kB")
	s.write("devices/system/cpu", "online=0-3,8,10-11")
	s.write("class/dmi/id", "sys_vendor=To be filled by O.E.M.", "board_vendor=Acme Inc.", "product_name=Rack R7/50 \x1b", "product_serial=0123456789", "board_serial=Default string")
	s.scsi(card+lun, "sda")
	s.block("rbd/0", "rbd0", "queue/rotational=1")

	nic := func(name string, attributes ...string) {
		s.write("class/net/"+name, append([]string{"type=1", "addr_assign_type=0"}, attributes...)...)
	}
	nic("eno1", "device/vendor=1", "address=02:00:00:00:00:01", "speed=25000")
	nic("eno2", "device/vendor=1", "address=02:00:00:00:00:01", "speed=-1", "addr_assign_type=3", "bonding_slave/perm_hwaddr=02:00:00:00:00:02")
	nic("eno1v0", "device/physfn=", "address=02:00:00:00:00:03")
	nic("eno1r0", "device/vendor=1", "address=02:00:00:00:00:04", "addr_assign_type=1")
	nic("veth0", "address=02:00:00:00:00:05")
	nic("wlan0", "device/vendor=1", "phy80211=", "address=02:00:00:00:00:06")
	nic("ib0", "device/vendor=1", "type=32", "address=02:00:00:00:00:07")

	for address, attributes := range map[string][]string{
		"0000:00:02.0": {"class=0x030000", "vendor=0x8086", "device=0x4680"},
		"0000:03:00.0": {"class=0x030000", "vendor=0x1a03", "device=0x2000"},
		"0000:04:00.0": {"class=0x120000", "vendor=0x1abc", "device=0x0001"},
		"0000:17:00.0": {"class=0x030200", "vendor=0x10de", "device=0x2330"},
		"0000:17:00.1": {"class=0x040300", "vendor=0x10de", "device=0x22ba"},
		"0000:17:00.4": {"class=0x030200", "vendor=0x10de", "device=0x2330", "physfn="},
		"0000:18:00.0": {"class=0x030200", "vendor=0x10de", "device=0x2330"},
	} {
		s.write("bus/pci/devices/"+address, attributes...)
	}

	facts, err := Read(s.root)
	s.must(err)
	if facts.CPU.Value() != 7 || facts.Memory.String() != "4Gi" || facts.Vendor != "Acme Inc." || facts.Model != "Rack R7/50" || facts.Serial != "" {
		t.Errorf("got %+v", facts)
	}
	if want := []api.NIC{{Name: "eno1", MAC: "02:00:00:00:00:01", SpeedMbps: 25000}, {Name: "eno2", MAC: "02:00:00:00:00:02"}}; !reflect.DeepEqual(facts.NICs, want) {
		t.Errorf("the cards are %+v", facts.NICs)
	}
	if want := []api.Accelerator{{Vendor: "NVIDIA", Model: "2330", Count: 2}, {Vendor: "1abc", Model: "0001", Count: 1}}; !reflect.DeepEqual(facts.Accelerators, want) {
		t.Fatalf("the accelerators are %+v", facts.Accelerators)
	}
	facts.NICs[0].Neighbor, facts.NICs[1].Neighbor = &api.Neighbor{System: "Leaf-B.example"}, &api.Neighbor{System: "Leaf-A.example"}
	if got := facts.Labels(); !maps.Equal(got, map[string]string{
		api.LabelVendor: "acme-inc", api.LabelModel: "rack-r7-50", api.LabelDisks: "1", api.LabelDiskType: "ssd",
		api.LabelAccelerator: "nvidia", api.LabelAcceleratorModel: "2330", api.LabelAccelerators: "2", api.LabelSwitch: "leaf-a.example",
	}) {
		t.Errorf("the labels are %v", got)
	}
}
