package placement

import (
	"fmt"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
)

func TestLikenessesChangeNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request := drawRequest(t)
		request.NeedsIPv4 = rapid.Bool().Draw(t, "needs IPv4")
		for i := range rapid.IntRange(0, 9).Draw(t, "twins") {
			twin := rapid.SampledFrom(request.Hosts).Draw(t, "original").DeepCopy()
			switch twin.Name = fmt.Sprint("t", i); rapid.IntRange(0, 5).Draw(t, "difference") {
			case 1:
				twin.Status.Facts.CPU = resource.MustParse("512")
			case 2:
				twin.Status.Facts.Memory = resource.MustParse("8Ti")
			case 3:
				twin.Status.Addresses = []string{"fd00::1/64"}
			case 4:
				twin.Status.Facts.Architecture = "riscv64"
			}
			request.Hosts = append(request.Hosts, twin)
		}
		want := Place(request)
		for _, h := range request.Hosts {
			request.Likenesses = append(request.Likenesses, LikenessOf(h))
		}
		if got := Place(request); !reflect.DeepEqual(got, want) {
			t.Fatalf("with likenesses: %+v\nwithout: %+v", got, want)
		}
	})
}
