package record

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Publications are named like Allocations, and live as long.
var Publications = declare[Publication](store.Kind{Name: "publications", Spans: publicationSpans})

// Publication is the Apps that one cluster has been given, and the ports of its front that they hold.
type Publication struct {
	metav1.ObjectMeta `json:"metadata"`

	// Serial rises whenever Apps changes.
	Serial int64 `json:"serial"`
	// Apps are in the order of their arrival. One that is deleted stays until the steward has removed what it made.
	Apps  []GivenApp               `json:"apps,omitempty"`
	Ports []protocol.PublishedPort `json:"ports"`
}

// GivenApp is an App that may have objects in a cluster.
type GivenApp struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Digest is protocol.App's. It is here so that Serial rises with it.
	Digest string `json:"digest,omitempty"`
}

func publicationSpans(object store.Object) []store.Span {
	publication := object.(*Publication)
	var spans []store.Span
	for _, port := range publication.Ports {
		point := fmt.Sprintf("%s %05d", port.Protocol, port.Number)
		spans = append(spans, store.Span{
			Space: "ports/" + publication.Name, First: point, Last: point, What: fmt.Sprintf("port %d/%s", port.Number, port.Protocol),
		})
	}
	return spans
}
