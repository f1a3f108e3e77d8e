package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
)

func (r *reader) readManifests(file, text string) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var root yaml.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = checkStructure(&root)
		}
		if err != nil {
			return fmt.Errorf("not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, item := range r.rootNode(file, root.Content[0]).items() {
			r.readObject(item)
		}
	}
}

// checkStructure refuses repeated keys and aliases that loop or multiply, which the library finds only when it decodes.
func checkStructure(root *yaml.Node) error {
	var value any
	return root.Decode(&value)
}

func (r *reader) rootNode(file string, value *yaml.Node) node {
	return node{doc: &document{report: &r.report, file: file, kind: "the document", read: map[*yaml.Node]bool{}}}.child("", value, value.Line)
}

func (r *reader) readObject(item node) {
	if !item.present() {
		return
	}
	object := r.rootNode(item.doc.file, item.yaml)
	kind, version := object.get("kind").text(), object.get("apiVersion").text()
	object.doc.kind = cmp.Or(kind, object.doc.kind)
	switch {
	case kind == "" && (object.get("networks").present() || object.get("interfaces").present()):
		r.fault(object.at(), "this is network data, which names no host; put it in a Secret under the key networkData, and name that in a BareMetalHost's spec.networkData")
	case kind == "":
		r.fault(object.at(), "the document has no kind; give BareMetalHosts, Hardware, Secrets, SIPClusters, Hosts or Clusters")
	case strings.HasSuffix(kind, "List"):
		for _, inner := range object.get("items").items() {
			r.readObject(inner)
		}
	case kind == "Secret":
		r.readSecret(object)
	case kind == "BareMetalHost":
		r.waiting = append(r.waiting, func() { r.readBareMetalHost(object) })
	case kind == "Hardware":
		r.waiting = append(r.waiting, func() { r.readHardware(object) })
	case kind == "Machine" && strings.HasPrefix(version, "bmc.tinkerbell.org/"):
		r.readRufioMachine(object)
	case kind == "SIPCluster":
		r.readSIPCluster(object)
	case kind == "Host" && version == api.GroupVersion.String():
		r.readHost(object)
	case kind == "Cluster" && version == api.GroupVersion.String():
		r.readCluster(object)
	default:
		r.warn(object.at(), "%.80s of %.80q is skipped: it describes no host or cluster", kind, version)
	}
}

// readMetadata returns the name and namespace, and passes over what an API server adds to an object.
func readMetadata(object node) (name, namespace string) {
	metadata := object.get("metadata")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "finalizers", "ownerReferences"} {
		metadata.get(key).skip()
	}
	metadata.get("annotations").get("kubectl.kubernetes.io/last-applied-configuration").skip()
	object.get("status").skip()
	return metadata.get("name").text(), metadata.get("namespace").text()
}
