// Package conformance is the Gateway API's own suite, in a module of its own so that Muster does not depend on it.
// TestGatewayAPIConformance in e2e runs it against a lab cluster.
package conformance

import (
	"testing"
	"time"

	suite "sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	options := suite.DefaultOptions(t)
	// Traefik writes a route's status before it serves the route. A TCP client that dials in between is left waiting for 60 s, and tries again only then.
	options.TimeoutConfig.MaxTimeToConsistency = 90 * time.Second
	suite.RunConformanceWithOptions(t, options)
}
