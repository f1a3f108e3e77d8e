package installer

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func disk(name, serial, size string) api.Disk {
	return api.Disk{Name: name, Serial: serial, Model: "Model " + serial, Size: resource.MustParse(size), SectorSize: 512}
}

func TestTheDiskIsNeverGuessed(t *testing.T) {
	ssd, spinning, native := disk("sda", "A", "400Gi"), disk("sdb", "B", "4Ti"), disk("sdc", "C", "400Gi")
	spinning.Rotational, spinning.WWN, native.SectorSize = true, "naa.5000C500", 4096
	both, taken := []api.Disk{ssd, spinning}, &protocol.InstallTarget{Disk: "A", DataOffset: 10 * gib}
	for name, c := range map[string]struct {
		local         []api.Disk
		order         protocol.InstallOrder
		want, refusal string
		offset        int64
	}{
		"the only one":                    {local: both[:1], want: "sda", offset: 64 * gib},
		"a small one":                     {local: []api.Disk{disk("sda", "A", "8Gi")}, want: "sda", offset: 5 * gib},
		"two and no hint":                 {local: both, refusal: "2 disks could take the system: A (Model A, 400.0 GiB)"},
		"by serial":                       {local: both, order: protocol.InstallOrder{Hint: api.DiskHint{Serial: "a"}}, want: "sda"},
		"by WWN as Metal3 writes it":      {local: both, order: protocol.InstallOrder{Hint: api.DiskHint{WWN: "0x5000c500"}}, want: "sdb"},
		"by kind":                         {local: both, order: protocol.InstallOrder{Hint: api.DiskHint{Rotational: new(false)}}, want: "sda"},
		"by size":                         {local: both, order: protocol.InstallOrder{Hint: api.DiskHint{MinSize: new(resource.MustParse("1Ti"))}}, want: "sdb"},
		"a hint that fits both":           {local: both, order: protocol.InstallOrder{Hint: api.DiskHint{Model: "model"}}, refusal: "2 disks"},
		"a hint that fits not the only":   {local: both[:1], order: protocol.InstallOrder{Hint: api.DiskHint{Serial: "B"}}, refusal: "matches none"},
		"the one that was taken":          {local: both, order: protocol.InstallOrder{Target: taken}, want: "sda"},
		"a new hint over the taken one":   {local: both, order: protocol.InstallOrder{Target: taken, Hint: api.DiskHint{Serial: "B"}}, want: "sdb"},
		"kept data over a new hint":       {local: both, order: protocol.InstallOrder{Target: taken, KeepData: true, Hint: api.DiskHint{Serial: "B"}}, want: "sda", offset: 10 * gib},
		"kept data on a disk that's gone": {local: both[1:], order: protocol.InstallOrder{Target: taken, KeepData: true}, refusal: "not among the machine's"},
		"an image that reaches the data":  {local: both, order: protocol.InstallOrder{Target: &protocol.InstallTarget{Disk: "A", DataOffset: 2 * gib}, KeepData: true}, refusal: "before the data partition"},
		"sectors of another size":         {local: []api.Disk{native}, refusal: "sectors of 512 bytes"},
		"too small":                       {local: []api.Disk{disk("sda", "A", "6Gi")}, refusal: "needs 7.0 GiB"},
		"nameless":                        {local: []api.Disk{disk("sda", "", "400Gi")}, refusal: "could not be found again"},
	} {
		c.order.Image = &api.ImageDisk{RawSize: 3 * gib, SectorSize: 512}
		chosen, target, err := chooseDisk(c.local, c.order)
		switch {
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%s: chose %q with error %v, want a refusal with %q", name, chosen.Name, err, c.refusal)
		case c.refusal == "" && (err != nil || chosen.Name != c.want || target.Disk != chosen.ID() || c.offset != 0 && target.DataOffset != c.offset):
			t.Errorf("%s: chose %q as %+v with error %v, want %s", name, chosen.Name, target, err, c.want)
		}
	}
}
