package xds

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The keys in a node's metadata that hold its Selection.
const (
	clustersKey = "muster.dev/clusters"
	managersKey = "muster.dev/managers"
)

// Selection is what one Envoy listens for. Its operator chooses the addresses, never a tenant,
// who could otherwise take another's.
type Selection struct {
	// Clusters maps namespace/name to the address for that cluster's ports. With none, the Envoy is told of every cluster's backends.
	Clusters map[string]netip.Addr
	// Managers, if valid, is where it listens for the managers.
	Managers netip.AddrPort
}

// ParseSelection reads clusters as NAMESPACE/NAME or NAMESPACE/NAME=IP, and managers as IP:PORT or "".
func ParseSelection(clusters []string, managers string) (selection Selection, faults error) {
	selection.Clusters = map[string]netip.Addr{}
	users := map[netip.Addr]string{}
	for _, text := range clusters {
		key, at, found := strings.Cut(text, "=")
		if !found {
			at = "0.0.0.0"
		}
		namespace, name, _ := strings.Cut(key, "/")
		address, err := netip.ParseAddr(at)
		switch {
		case err != nil || address.Zone() != "" || len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
			faults = errors.Join(faults, fmt.Errorf("cluster %.200q must be NAME or NAMESPACE/NAME, then perhaps =IP", text))
		case selection.Clusters[key].IsValid():
			faults = errors.Join(faults, fmt.Errorf("cluster %s is named twice", key))
		case users[address] != "" || address.IsUnspecified() && len(clusters) > 1:
			faults = errors.Join(faults, fmt.Errorf("cluster %s would share its ports with another; give each an address of its own, as %[1]s=IP", key))
		default:
			selection.Clusters[key], users[address] = address, key
		}
	}
	if managers != "" {
		var err error
		if selection.Managers, err = netip.ParseAddrPort(managers); err != nil || selection.Managers.Port() == 0 {
			faults = errors.Join(faults, fmt.Errorf("the managers' address %.200q must be IP:PORT, such as 0.0.0.0:7443", managers))
		}
	}
	return selection, faults
}

func selectionOf(node *corev3.Node) (Selection, error) {
	fields := node.GetMetadata().GetFields()
	return ParseSelection(strings.Fields(fields[clustersKey].GetStringValue()), fields[managersKey].GetStringValue())
}

func (s Selection) metadata() *structpb.Struct {
	var clusters []string
	for key, address := range s.Clusters {
		clusters = append(clusters, key+"="+address.String())
	}
	slices.Sort(clusters)
	fields := map[string]*structpb.Value{clustersKey: structpb.NewStringValue(strings.Join(clusters, " "))}
	if s.Managers.IsValid() {
		fields[managersKey] = structpb.NewStringValue(s.Managers.String())
	}
	return &structpb.Struct{Fields: fields}
}
