package apiserver_test

import (
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func numberedHost(n int) *api.Host {
	return &api.Host{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("h", n)}, Spec: api.HostSpec{
		Address: fmt.Sprintf("fd00::%x:%x", n>>16, n&0xffff),
		BMC:     &api.BMC{Address: fmt.Sprint("redfish://bmc.example/redfish/v1/Systems/", n)},
	}}
}

// BenchmarkCreateHost compares a write, with its admission, on an empty site and on a large one.
func BenchmarkCreateHost(b *testing.B) {
	for _, size := range []int{0, 10_000} {
		b.Run(fmt.Sprint("hosts=", size), func(b *testing.B) {
			s := newSite(b)
			for n := range size {
				s.control(func(tx *store.Tx) error { return record.Hosts.Put(tx, numberedHost(n)) })
			}
			for n := size; b.Loop(); n++ {
				s.expect("POST", hostsPath, string(must(json.Marshal(numberedHost(n)))), 201)
			}
		})
	}
}

// BenchmarkStart measures what building the API adds to a manager's start.
func BenchmarkStart(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		newSite(b)
	}
}

// BenchmarkApplyCluster makes the two requests of `muster apply` for a new Cluster.
func BenchmarkApplyCluster(b *testing.B) {
	b.ReportAllocs()
	s := newSite(b)
	for n := 0; b.Loop(); n++ {
		s.expect("GET", fmt.Sprint(clustersPath, "/c", n), "", 404)
		s.expect("POST", clustersPath, fmt.Sprintf(`{"apiVersion": "muster.dev/v1", "kind": "Cluster", "metadata": {"name": "c%d"},
			"spec": {"controlPlane": {"count": 3, "spread": {"key": "rack"}}, "workers": [{"name": "general", "count": 7}]}}`, n), 201)
	}
}
