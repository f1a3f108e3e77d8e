// Package conformance is the Gateway API's own suite, in a module of its own so that Muster does not depend on it.
// TestGatewayAPIConformance in e2e runs it against a lab cluster.
package conformance

import (
	"testing"

	suite "sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) { suite.RunConformance(t) }
