package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
)

// Counts are the sizes that a Cluster's JSON gives its groups. In an api.Cluster, one that was left out looks like 0.
type Counts struct {
	Workers []struct {
		Name  string `json:"name"`
		Count *int32 `json:"count"`
	} `json:"workers"`
	Gateways *struct {
		Count *int32 `json:"count"`
	} `json:"gateways"`
}

// CountsOf reads a Cluster's JSON, in which Faults has found nothing.
func CountsOf(cluster []byte) (Counts, error) {
	var written struct {
		Spec Counts `json:"spec"`
	}
	err := strictjson.UnmarshalCaseSensitivePreserveInts(cluster, &written)
	return written.Spec, err
}

// Missing returns a fault for each worker group that has no count.
func (c Counts) Missing() field.ErrorList {
	var faults field.ErrorList
	for i, group := range c.Workers {
		if group.Count == nil && len(faults) < mostFaults {
			faults = append(faults, field.Required(field.NewPath("spec", "workers").Index(i).Child("count"),
				fmt.Sprintf("say how many hosts group %.63q has; for none, write count: 0", group.Name)))
		}
	}
	return faults
}
