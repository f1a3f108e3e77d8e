package lab

import (
	"os"
	"os/exec"
	"testing"

	"github.com/muster/muster/internal/lab/cgroup"
	"github.com/muster/muster/internal/testenv"
)

// On a machine with cgroup v1, the machines' tests run again with only the v2 hierarchy in sight.
func TestMachinesOnCgroupV2(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare", "mount")
	if _, err := os.Stat(cgroup.Root + "/cgroup.controllers"); err == nil {
		t.Skip("this machine has cgroup v2, so the other tests show it")
	}
	output, err := exec.Command("unshare", "--mount", "sh", "-ec", `mount -t cgroup2 cgroup2 `+cgroup.Root+`; exec "$0" "$@"`,
		os.Args[0], "-test.run", "TestPeersHearOnlySilence|TestAHostKeepsItsDisk").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
