package fleet

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestFactsAreBounded(t *testing.T) {
	long := "\x1b[2J" + strings.Repeat("x", 500)
	given := api.HostFacts{
		Vendor: long, Model: long, Serial: long,
		Disks:        slices.Repeat([]api.Disk{{Name: long, Serial: long, WWN: long, Path: long, Model: long, Remote: true}}, 1000),
		NICs:         slices.Repeat([]api.NIC{{Name: long, MAC: "02-00-00-00-00-0A", Neighbor: &api.Neighbor{System: long, Port: long}}}, 1000),
		Accelerators: slices.Repeat([]api.Accelerator{{Vendor: long, Model: long, Count: -1}}, 1000),
	}
	given.Disks, given.NICs[0].MAC = append(given.Disks, api.Disk{Name: "local"}), long
	before := given.DeepCopy()
	facts := BoundFacts(given)
	if encoded, _ := json.Marshal(facts); len(encoded) > 80<<10 || strings.Contains(string(encoded), `\u001b`) {
		t.Errorf("got %d bytes: %.200s", len(encoded), encoded)
	}
	if facts.Disks[0].Name != "local" || facts.NICs[0].MAC != "02:00:00:00:00:0a" || facts.Accelerators[0].Count != 1 {
		t.Errorf("got %+v, %+v and %+v", facts.Disks[0], facts.NICs[0], facts.Accelerators[0])
	}
	if !reflect.DeepEqual(before, &given) {
		t.Error("the argument was written to")
	}
}
