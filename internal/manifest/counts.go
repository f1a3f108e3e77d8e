package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/muster/muster/api"
)

// Counts are the sizes that a Cluster's JSON gives its groups. In an api.Cluster, one that was left out looks like 0.
type Counts struct {
	Template string `json:"template"`
	Workers  []struct {
		Name      string    `json:"name"`
		Count     *int32    `json:"count"`
		Autoscale *struct{} `json:"autoscale"`
	} `json:"workers"`
	Gateways *struct {
		Count *int32 `json:"count"`
	} `json:"gateways"`
}

// CountsOf reads the JSON of a Cluster or a ClusterTemplate, in which Faults has found nothing.
func CountsOf(model any, encoded []byte) (Counts, error) {
	var written struct {
		Spec struct {
			Counts
			Cluster Counts `json:"cluster"`
		} `json:"spec"`
	}
	err := strictjson.UnmarshalCaseSensitivePreserveInts(encoded, &written)
	if _, isTemplate := model.(*api.ClusterTemplate); isTemplate {
		return written.Spec.Cluster, err
	}
	return written.Spec.Counts, err
}

// Missing returns a fault for each worker group that has no count, and can get none from a template or from autoscaling.
func (c Counts) Missing(spec *field.Path) field.ErrorList {
	var faults field.ErrorList
	for i, group := range c.Workers {
		if group.Count == nil && group.Autoscale == nil && c.Template == "" && len(faults) < mostFaults {
			faults = append(faults, field.Required(spec.Child("workers").Index(i).Child("count"),
				fmt.Sprintf("say how many hosts group %.63q has; for none, write count: 0", group.Name)))
		}
	}
	return faults
}
