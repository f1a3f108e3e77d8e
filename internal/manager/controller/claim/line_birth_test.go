package claim

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

func TestAWriteOfItsStatusCostsAClusterNoPlaceInLine(t *testing.T) {
	var l line
	for _, revision := range []string{"5", "9"} {
		l.noteBirth(store.Change{Key: "default/shop", After: &api.Cluster{ObjectMeta: metav1.ObjectMeta{ResourceVersion: revision}}})
	}
	if born, _ := l.born.Load("default/shop"); born != uint64(5) {
		t.Errorf("it counts as made at %v", born)
	}
}
