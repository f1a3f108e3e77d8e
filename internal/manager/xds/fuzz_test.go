package xds

import (
	"reflect"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

func FuzzASelectionSurvivesEnvoysMetadata(f *testing.F) {
	f.Add("a/shop=10.0.0.1,b/shop=fd00::1", "0.0.0.0:7443")
	f.Add("a/shop", "[fe80::1%eth0]:1")
	f.Add("a/shop,a/shop=", "")
	f.Fuzz(func(t *testing.T, clusters, managers string) {
		selection, err := ParseSelection(strings.Split(clusters, ","), managers)
		if err != nil {
			return
		}
		if again, err := selectionOf(&corev3.Node{Metadata: selection.metadata()}); err != nil || !reflect.DeepEqual(again, selection) {
			t.Errorf("%+v becomes %+v, %v", selection, again, err)
		}
	})
}
