package apiserver_test

import (
	"fmt"
	"testing"
)

// BenchmarkCreateHost shows that admission costs the same whatever the size of the site.
func BenchmarkCreateHost(b *testing.B) {
	for _, size := range []int{0, 10_000} {
		b.Run(fmt.Sprint("hosts=", size), func(b *testing.B) {
			s, n := newSite(b), 0
			create := func() {
				n++
				s.expect("POST", hostsPath, fmt.Sprintf(
					`{metadata: {name: h%d}, spec: {address: "fd00::%x:%x", bmc: {address: "redfish://bmc.example/redfish/v1/Systems/%[1]d"}}}`,
					n, n>>16, n&0xffff), 201)
			}
			for range size {
				create()
			}
			for b.Loop() {
				create()
			}
		})
	}
}
