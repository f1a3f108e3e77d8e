package importer

import (
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

// objects puts each resource before those that refer to it, and leaves status out.
func (inv *Inventory) objects() (all []runtime.Object) {
	for _, secret := range inv.Secrets {
		all = append(all, secret)
	}
	for _, host := range inv.Hosts {
		all = append(all, &api.Host{TypeMeta: host.TypeMeta, ObjectMeta: host.ObjectMeta, Spec: host.Spec})
	}
	for _, cluster := range inv.Clusters {
		all = append(all, cluster)
	}
	return all
}

// WriteYAML writes one document for each resource.
func (inv *Inventory) WriteYAML(out io.Writer) error {
	var text []byte
	for i, object := range inv.objects() {
		document, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if i > 0 {
			text = append(text, "---\n"...)
		}
		text = append(text, document...)
	}
	_, err := out.Write(text)
	return err
}

// WriteJSON writes the resources as one List.
func (inv *Inventory) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []runtime.Object `json:"items"`
	}{"v1", "List", inv.objects()})
}
