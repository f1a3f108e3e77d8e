//go:build linux

package linux

import (
	"slices"
	"testing"
)

func TestAProbeNamesTheChecksThatFail(t *testing.T) {
	const page = "[+]ping ok\n[-]informer-sync failed: reason withheld\n[+]etcd ok\n" +
		"[-]poststarthook/start-service-ip-repair-controllers failed: reason withheld\n[+]shutdown ok\nreadyz check failed\n"
	if got := failedChecks(page); !slices.Equal(got, []string{"informer-sync", "poststarthook/start-service-ip-repair-controllers"}) {
		t.Errorf("the checks are %q", got)
	}
}
