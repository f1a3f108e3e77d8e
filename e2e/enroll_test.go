package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	labs "github.com/muster/muster/internal/lab"
	"github.com/muster/muster/internal/testenv"
)

func TestSpreadsheetToClusterOverSSH(whole *testing.T) {
	t := newStory(whole)
	testenv.Need(t, "sshd", "sudo")
	lab := realLab(t, 4, "--racks", "3", "--ssh")
	record, err := labs.Open(lab.dir)
	if err != nil {
		t.Fatal(err)
	}
	files := record.SSHFiles()
	address := func(host int) string { return record.Host(host).IPv4.Addr().String() }
	enroll := func(args ...string) result {
		return lab.tryMuster(append([]string{"host", "enroll", "--identity", files.Identity, "--known-hosts", files.KnownHosts}, args...)...)
	}
	const agentPID = "systemctl show -p MainPID --value muster-agent"
	targets := []string{"lab@h1", "lab@LAB7-Node-2", "lab@" + address(3), "--sudo"}

	t.step("the spreadsheet is imported", func() {
		// The sheet knows h2 by a hostname with capitals, and lacks h4, which will go by its own.
		lab.on("h2", "hostname LAB7-Node-2")
		lab.on("h4", "hostname LAB7-Spare")
		sheet, err := os.ReadFile(files.Inventory)
		if err != nil {
			t.Fatal(err)
		}
		rows, _, _ := strings.Cut(strings.Replace(string(sheet), "\nh2,", "\nLAB7-Node-2,", 1), "\nh4,")
		path := t.TempDir() + "/hosts.csv"
		if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
			t.Fatal(err)
		}
		lab.apply(lab.muster("import", path))
	})

	t.step("machines are enrolled, and one's failure does not stop another", func() {
		lab.refused(enroll("root@h1", "--known-hosts", t.TempDir()+"/none"), 1, "--accept-new-host-keys")
		lab.refused(enroll("lab@h1", "stranger@h3", "root@"+address(4)), 1, "Add --sudo", "logging in as stranger")
		if phase := lab.host("lab7-spare").Status.Phase; phase != api.HostAvailable {
			t.Errorf("the spare is %s: the others' failures must not stop it", phase)
		}
		if printed := lab.must(enroll(targets...)); strings.Count(printed, " enrolled") != 3 {
			t.Errorf("want three hosts enrolled:\n%s", printed)
		}
		lab.on("h1", "systemd-analyze verify /etc/systemd/system/muster-agent.service; ! grep -r TOKEN /etc/muster/agent.env")
	})

	t.step("a second run changes nothing", func() {
		before := lab.on("h2", agentPID)
		if printed := lab.must(enroll(targets...)); strings.Count(printed, " unchanged") != 3 || lab.on("h2", agentPID) != before {
			t.Errorf("a second run must change nothing:\n%s", printed)
		}
	})

	t.step("a machine is found by its name in the SSH configuration, through a jump host", func() {
		config := lab.save(fmt.Sprintf("Host spare\nHostName %s\nProxyJump lab@%s\nHost *\nUser root\nIdentityFile %q\nUserKnownHostsFile %q\n",
			address(4), address(1), files.Identity, files.KnownHosts))
		lab.on("h4", fmt.Sprintf("nft 'table ip gate { chain in { type filter hook input priority 0; tcp dport 22 ip saddr != %s reject; }; }'", address(1)))
		lab.refused(enroll("root@"+address(4)), 1, "refused")
		if printed := lab.muster("host", "enroll", "-F", config, "spare"); !strings.Contains(printed, "lab7-spare unchanged") {
			t.Errorf("want the spare, unchanged:\n%s", printed)
		}
		lab.on("h4", "nft delete table ip gate")
	})

	t.step("they form a cluster across the racks", func() {
		lab.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 3, spread: {key: rack, max: 1}}}}`, "--wait")
		tenant := lab.tenant("shop")
		if nodes := tenant.kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"); nodes != "h1 h3 lab7-node-2" {
			t.Errorf("the nodes are %q, want one from each rack", nodes)
		}
	})

	t.step("uninstall leaves nothing, and an agent starts at boot", func() {
		lab.on("h2", "muster agent uninstall")
		if left := lab.on("h2", "ls -d /usr/local/bin/muster /var/lib/muster /etc/systemd/system/muster* 2>/dev/null || true; grep -lE 'etcd|kube|containerd' /proc/[0-9]*/comm || true"); left != "" {
			t.Errorf("uninstall left:\n%s", left)
		}
		lab.muster("lab", "kill", "h4")
		lab.muster("lab", "start", "h4")
		lab.on("h4", fmt.Sprintf("test $(%s) != 0", agentPID))
	})
}
