package kv_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
)

func FuzzAStoresURLParsesBack(f *testing.F) {
	for _, seed := range []string{"etcd://a,b:1/x/y/", "consul://[fd00::1]", "consul://[::1]:8500/muster", "etcd://u:hunter2@a/", "etcd:///", "http://a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		remote, err := kv.ParseRemote(text, kv.Access{})
		if err != nil {
			if strings.Contains(text, "hunter2@") && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the refusal has the password: %v", err)
			}
			return
		}
		if again, err := kv.ParseRemote(remote.String(), kv.Access{}); err != nil || !reflect.DeepEqual(again, remote) {
			t.Errorf("%q is %s, and then %s, %v", text, remote, again, err)
		}
	})
}
