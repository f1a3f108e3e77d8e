package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

const (
	sipRackLabel   = "sip.airshipit.org/rack"
	sipServerLabel = "sip.airshipit.org/server"
)

// sipTopologies is keyed by names in lower case without punctuation.
var sipTopologies = map[string]string{"perrack": sipRackLabel, "perhost": sipServerLabel, "pernode": sipServerLabel, "perserver": sipServerLabel}

func (r *reader) readSIPCluster(object node) {
	name, namespace := readMetadata(object)
	spec := object.get("spec")
	cluster := &api.Cluster{}
	cluster.Name = strings.ToLower(cmp.Or(spec.get("clusterName", "cluster-name").text(), spec.get("config").get("cluster-name", "clusterName").text(), name))
	cluster.Namespace = namespace
	for _, e := range object.get("metadata").get("labels").entries() {
		metav1.SetMetaDataLabel(&cluster.ObjectMeta, e.key, e.value.text())
	}
	for _, e := range spec.get("nodes").entries() {
		switch bare(e.key) {
		case "controlplane", "master":
			cluster.Spec.ControlPlane = readSIPGroup(e.value)
		case "worker":
			cluster.Spec.Workers = append(cluster.Spec.Workers, api.WorkerGroup{Name: "workers", HostGroup: readSIPGroup(e.value)})
		default:
			e.value.fault("is neither ControlPlane nor Worker")
		}
	}
	r.readSIPServices(spec.get("services"), &cluster.Spec)
	r.readSIPServices(spec.get("infra"), &cluster.Spec)
	object.dropUnread()
	r.addCluster(object.at(), cluster)
}

func readSIPGroup(set node) api.HostGroup {
	return api.HostGroup{
		Count:    set.get("count").get("active").number(),
		Standby:  set.get("count").get("standby").number(),
		Selector: readSIPSelector(set),
		Spread:   readSIPSpread(set),
	}
}

func readSIPSelector(set node) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	if flavor := set.get("vmFlavor", "vm-flavor"); flavor.text() != "" {
		key, value, found := strings.Cut(flavor.text(), "=")
		if !found {
			flavor.fault("is %.80q, and must be key=value", key)
			return nil
		}
		selector.MatchLabels[trim(key)] = trim(value)
	}
	for _, e := range set.get("labelSelector").entries() {
		switch bare(e.key) {
		case "matchlabels":
			for _, label := range e.value.entries() {
				selector.MatchLabels[label.key] = label.value.text()
			}
		case "matchexpressions":
			for _, item := range e.value.items() {
				requirement := metav1.LabelSelectorRequirement{Key: item.get("key").text(), Operator: metav1.LabelSelectorOperator(item.get("operator").text())}
				for _, value := range item.get("values").items() {
					requirement.Values = append(requirement.Values, value.text())
				}
				selector.MatchExpressions = append(selector.MatchExpressions, requirement)
			}
		default:
			selector.MatchLabels[e.key] = e.value.text()
		}
	}
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}

func readSIPSpread(set node) *api.Spread {
	if key := set.get("topologyKey").text(); key != "" {
		return &api.Spread{Key: key, Max: 1}
	}
	constraints := set.get("spreadTopology", "scheduling-constraints", "schedulingConstraints")
	var keys []string
	for _, item := range constraints.items() {
		if key, known := sipTopologies[bare(item.text())]; known {
			keys = append(keys, key)
		} else if item.text() != "" {
			item.fault("is %.80q, and must be PerRack or PerHost", item.text())
		}
	}
	switch {
	case len(keys) == 0:
		return nil
	case slices.Contains(keys, sipRackLabel) && slices.Contains(keys, sipServerLabel):
		set.doc.report.warn(constraints.at(), "SIPCluster %s: per-node is dropped: a group has one spread, and per-rack is the wider", constraints.path)
		return &api.Spread{Key: sipRackLabel, Max: 1}
	}
	return &api.Spread{Key: keys[0], Max: 1}
}

// readSIPServices takes a map from kind to services, or a list of services that each name their kind.
func (r *reader) readSIPServices(services node, spec *api.ClusterSpec) {
	for _, item := range services.items() {
		if kind := item.get("serviceType", "type"); kind.is(yaml.ScalarNode) {
			r.readSIPService(kind.text(), item, spec)
			continue
		}
		for _, e := range item.entries() {
			for _, service := range e.value.items() {
				r.readSIPService(e.key, service, spec)
			}
		}
	}
}

func (r *reader) readSIPService(kind string, service node, spec *api.ClusterSpec) {
	switch bare(kind) {
	case "loadbalancer", "loadbalancercontrolplane":
		for _, port := range service.get("nodePort", "nodePorts").items() {
			if spec.Network.Endpoint.Port == 0 {
				spec.Network.Endpoint.Port = port.number()
			} else {
				port.drop("the API has one port, and the first is kept")
			}
		}
	case "loadbalancerworker":
		if ports := service.get("nodePortRange"); ports.present() {
			spec.Gateways.Ports = append(spec.Gateways.Ports, api.PortRange{From: ports.get("start").number(), To: ports.get("end").number()})
		}
	case "jumphost", "jumppod":
		readSIPJumpHost(service, spec)
	default:
		service.drop("Muster has no such service")
		return
	}
	if id := service.get("nodeInterfaceId").text(); id != "" && !slices.Contains(r.sipNetworks, id) {
		r.sipNetworks = append(r.sipNetworks, id)
	}
}

func readSIPJumpHost(service node, spec *api.ClusterSpec) {
	if spec.JumpHost != nil {
		service.drop("a Cluster has one jump host, and the first is kept")
		return
	}
	jump := &api.JumpHost{}
	for _, item := range service.get("sshAuthorizedKeys").items() {
		if _, _, options, _, err := ssh.ParseAuthorizedKey([]byte(item.text())); err != nil || len(options) > 0 {
			item.drop("it must be a public key without options")
		} else {
			jump.AuthorizedKeys = append(jump.AuthorizedKeys, item.text())
		}
	}
	if len(jump.AuthorizedKeys) == 0 {
		service.drop("it has no key in sshAuthorizedKeys, so nobody could log in")
		return
	}
	for _, port := range service.get("nodePort", "nodePorts").items() {
		if jump.Port == 0 {
			jump.Port = port.number()
		} else {
			port.drop("the jump host has one port, and the first is kept")
		}
	}
	spec.JumpHost = jump
}
