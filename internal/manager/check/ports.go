package check

import (
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func (c *checker) checkPorts(allocation *record.Allocation) {
	publication := record.Publications.Get(c.view, allocation.Name)
	if publication == nil {
		return
	}
	holders := map[protocol.Port]string{}
	for _, port := range publication.Ports {
		if first, held := holders[port.Port]; held {
			c.conflict("cluster %s: port %d/%s is held by App %s and by App %s", allocation.Cluster, port.Number, port.Protocol, first, port.Service)
		}
		holders[port.Port] = port.Service
	}
}
