package check

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// published is a view whose every record is one Publication.
type published struct {
	store.View
	publication *record.Publication
}

func (p published) Get(*store.Kind, string) store.Object { return p.publication }

func TestAPortWithTwoOwnersIsFoundAndClaimedTwice(t *testing.T) {
	tcp, udp := protocol.Port{Number: 80, Protocol: api.TCP}, protocol.Port{Number: 80, Protocol: api.UDP}
	publication := &record.Publication{Ports: []protocol.PublishedPort{{Port: tcp, Service: "a"}, {Port: udp, Service: "b"}, {Port: tcp, Service: "c"}}}
	c := &checker{view: published{publication: publication}}
	c.checkPorts(&record.Allocation{Cluster: "default/shop"})
	if found := c.result.Conflicts; len(found) != 1 || !strings.Contains(found[0], "80/TCP is held by App a and by App c") {
		t.Errorf("the check found %q", found)
	}
	if spans := record.Publications.Spans(publication); spans[0] != spans[2] || spans[0].First == spans[1].First {
		t.Errorf("the store would not refuse just the second TCP port: %+v", spans)
	}
}
