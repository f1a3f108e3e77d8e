package protocol

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

// checkedQuantity refuses a quantity that would take hours to parse.
type checkedQuantity struct{ amount resource.Quantity }

func (q *checkedQuantity) UnmarshalJSON(encoded []byte) (err error) {
	if string(encoded) != "null" {
		q.amount, err = api.ParseQuantity(strings.TrimSpace(strings.Trim(string(encoded), `"`)))
	}
	return err
}

// checkedFacts reads a machine's word. Each outer field hides the embedded one of its name.
type checkedFacts struct {
	api.HostFacts
	CPU    checkedQuantity `json:"cpu"`
	Memory checkedQuantity `json:"memory"`
	Disks  []struct {
		api.Disk
		Size checkedQuantity `json:"size"`
	} `json:"disks"`
}

func (c *checkedFacts) facts() api.HostFacts {
	facts := c.HostFacts
	facts.CPU, facts.Memory = c.CPU.amount, c.Memory.amount
	for _, disk := range c.Disks {
		disk.Disk.Size = disk.Size.amount
		facts.Disks = append(facts.Disks, disk.Disk)
	}
	return facts
}

// UnmarshalJSON implements json.Unmarshaler, and checks the quantities.
func (r *InstallerReport) UnmarshalJSON(encoded []byte) error {
	type plain InstallerReport
	var checked struct {
		plain
		Facts *checkedFacts `json:"facts"`
	}
	if err := json.Unmarshal(encoded, &checked); err != nil {
		return err
	}
	if *r = InstallerReport(checked.plain); checked.Facts != nil {
		r.Facts = new(checked.Facts.facts())
	}
	return nil
}
