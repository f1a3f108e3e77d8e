package xds_test

import (
	"context"
	"crypto/tls"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// validate applies Envoy's own rules to a message, and to those packed inside it.
func validate(t *testing.T, message proto.Message) {
	t.Helper()
	err := protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if ruled, ok := inner.Interface().(interface{ ValidateAll() error }); ok {
				return ruled.ValidateAll()
			}
		}
		return nil
	})
	if err != nil {
		t.Fatalf("Envoy would refuse %v: %v", message, err)
	}
}

// envoy is a client of the discovery service.
type envoy struct {
	t      *testing.T
	stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	// has is what it was last sent, by type and name.
	has      map[string]map[string]proto.Message
	accepted map[string]string
	refusing bool
}

func connect(t *testing.T, address string, security *tls.Config, node *corev3.Node) *envoy {
	conn := must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(security)), grpc.WithNoProxy()))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() { cancel(); _ = conn.Close() })
	e := &envoy{t: t, has: map[string]map[string]proto.Message{}, accepted: map[string]string{}}
	e.stream = must(discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx))
	for _, typeURL := range []string{resource.ClusterType, resource.EndpointType, resource.ListenerType} {
		_ = e.stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: typeURL})
		node = nil
	}
	return e
}

// receive answers one push, and returns its type.
func (e *envoy) receive() string {
	e.t.Helper()
	response, err := e.stream.Recv()
	if err != nil {
		e.t.Fatal(err)
	}
	e.has[response.TypeUrl] = map[string]proto.Message{}
	for _, packed := range response.Resources {
		message := must(packed.UnmarshalNew())
		validate(e.t, message)
		e.has[response.TypeUrl][cachev3.GetResourceName(message)] = message
	}
	answer := &discoveryv3.DiscoveryRequest{TypeUrl: response.TypeUrl, ResponseNonce: response.Nonce}
	if e.refusing {
		answer.ErrorDetail = &status.Status{Message: "no"}
	} else {
		e.accepted[response.TypeUrl] = response.VersionInfo
	}
	answer.VersionInfo = e.accepted[response.TypeUrl]
	_ = e.stream.Send(answer)
	return response.TypeUrl
}

// expect fails unless the next pushes are of just these types, in any order.
func (e *envoy) expect(types ...string) {
	e.t.Helper()
	got := map[string]bool{}
	for range types {
		got[e.receive()] = true
	}
	for _, typeURL := range types {
		if !got[typeURL] {
			e.t.Fatalf("wanted pushes of %v, got %v", types, got)
		}
	}
}

func (e *envoy) expectAll() {
	e.t.Helper()
	e.expect(resource.ClusterType, resource.EndpointType, resource.ListenerType)
}
