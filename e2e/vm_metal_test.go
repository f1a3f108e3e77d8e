package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// scribe leaves a marker in its volume, on the root file system and on the second disk. Its manifest spells out none of them.
const scribe = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: scribe}
spec:
  selector: {matchLabels: {app: scribe}}
  template:
    metadata: {labels: {app: scribe}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: scribe
          image: "localhost/busybox:lab"
          securityContext: {privileged: true}
          command:
            - sh
            - -ec
            - |
              mark() { echo "tenant-secret-$1"; }
              mark volume >>/data/rows; mark root >/host/rows; mark second | dd of=/dev/vda bs=1000 seek=777777 conv=fsync
              sync; cat /data/rows; exec sleep 86400
          volumeMounts: [{name: data, mountPath: /data}, {name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /opt}}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`

const (
	metalCluster = `{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: metal}, spec: {controlPlane: {count: 1},
		workers: [{name: general, count: 1, selector: {matchLabels: {lab: bare}}, image: %s}]}}`
	identityOfSystem = "cat /etc/machine-id; cut -d' ' -f2 /etc/ssh/ssh_host_ed25519_key.pub"
)

// TestVMMetal follows a blank server into a cluster, through a new Image, and out again to be erased.
func TestVMMetal(whole *testing.T) {
	t := newStory(whole)
	m := newMetalLab(t, 1)
	markers := map[string]string{"tenant-secret-volume": systemDisk, "tenant-secret-root": systemDisk, "tenant-secret-second": secondDisk}
	var k shell
	var identity []string

	t.step("from off and blank it is Available in one boot, over PXE and with Secure Boot", func() {
		m.awaitHost(bare, "is off", func(s api.HostStatus) bool { return s.Phase == api.HostPending && s.Power == api.PowerOff })
		m.kubectl("patch", "host", bare, "--type", "merge", "-p", `{"spec": {"boot": {"method": "network"}}}`)
		m.muster("host", "install", bare)
		status := m.awaitHost(bare, "is Available", func(s api.HostStatus) bool { return s.Phase == api.HostAvailable && s.Facts.AgentVersion != "" })
		if m.hasBooted("network"); status.OS == nil || status.OS.Image != "lab" || status.OS.FirmwareBoots != 1 {
			t.Errorf("it has %+v", status.OS)
		}
		m.hasItsFacts(status.Facts)
		m.run(`test "$(od -An -tu1 -j4 /sys/firmware/efi/efivars/SecureBoot-*)" -eq 1; grep -F '[integrity]' /sys/kernel/security/lockdown`)
		if identity = strings.Fields(m.run(identityOfSystem)); len(identity) != 2 || len(identity[0]) != 32 {
			t.Fatalf("its machine ID and host key are %v", identity)
		}
		// File systems keep a few percent of the disk's 32 GiB for themselves.
		m.run(`df -BG / /var/lib/muster; test $(df -BM --total --output=size / /var/lib/muster | tail -1 | tr -d M) -gt 31000`)
	})

	t.step("a claim costs no boot, and a pod writes to both disks", func() {
		m.apply(fmt.Sprintf(metalCluster, "lab"), "--wait", "--timeout", patience.String())
		k = m.tenant("metal")
		k.createEventually(scribe)
		says(t, "tenant-secret-volume", func() result { return k.tryKubectl("logs", "scribe-0") })
		m.hasBooted("network")
	})

	t.step("another Image is installed in place, and the volume is kept", func() {
		m.muster("image", "add", "patched", "--from", metalImage)
		m.run("touch /etc/old-system")
		claim := m.host(bare).Status.Claim.UID
		m.apply(fmt.Sprintf(metalCluster, "patched"))
		m.awaitHost(bare, "runs the new Image", func(s api.HostStatus) bool { return s.OS != nil && s.OS.Image == "patched" })
		m.apply(fmt.Sprintf(metalCluster, "patched"), "--wait", "--timeout", patience.String())
		says(t, "tenant-secret-volume\ntenant-secret-volume", func() result { return k.tryKubectl("logs", "scribe-0") })
		m.run("test ! -e /etc/old-system")
		if m.hasBooted("network", "network"); m.host(bare).Status.Claim.UID != claim {
			t.Error("it has left its cluster meanwhile")
		}
	})

	t.step("as it leaves it is erased from virtual media, in spite of a power cut", func() {
		for marker, disk := range markers {
			if !m.diskHas(disk, marker) {
				t.Fatalf("%s lacks %s before it is erased", disk, marker)
			}
		}
		m.kubectl("patch", "host", bare, "--type", "merge", "-p", `{"spec": {"boot": {"method": "media"}}}`)
		m.muster("delete", "cluster", "metal", "--erase-volumes", "--wait=false")
		m.awaitHost(bare, "is Erasing", func(s api.HostStatus) bool { return s.Phase == api.HostErasing })
		m.awaitHost(bare, "writes its image", func(s api.HostStatus) bool {
			return s.Progress != nil && strings.HasPrefix(s.Progress.Step, string(protocol.StepWriting))
		})
		m.muster("lab", "kill", bare)
		status := m.awaitHost(bare, "is Available", func(s api.HostStatus) bool { return s.Phase == api.HostAvailable })
		m.hasBooted("network", "network", "media", "media")
		if m.hasErasedBothDisks(status); status.LastServed != nil {
			t.Errorf("it is still kept for %+v", status.LastServed)
		}
		for marker := range markers {
			if m.diskHas(systemDisk, marker) || m.diskHas(secondDisk, marker) {
				t.Errorf("%s is left", marker)
			}
		}
		if now := strings.Fields(m.run(identityOfSystem)); len(now) != 2 || now[0] == identity[0] || now[1] == identity[1] {
			t.Errorf("its machine ID and host key were %v and are %v", identity, now)
		}
	})

	t.step("the media is ejected, and a reboot starts from the disk", func() {
		eventually(t, "the drive is empty", func() error { return m.tryOn(bare, "dd if=/dev/sr0 count=1 2>&1 | grep 'No medium'").err() })
		boot := m.run("cat /proc/sys/kernel/random/boot_id")
		m.tryOn(bare, "systemctl reboot")
		eventually(t, "it has booted again", func() error {
			return m.tryOn(bare, "! grep -q "+boot+" /proc/sys/kernel/random/boot_id && systemctl is-active muster-agent").err()
		})
		m.hasBooted("network", "network", "media", "media", "default")
	})
}

func (m metalLab) hasItsFacts(facts api.HostFacts) {
	m.t.Helper()
	var disks []string
	for _, disk := range facts.Disks {
		if disk.IsLocal() {
			disks = append(disks, disk.Serial+" "+disk.Size.String())
		}
	}
	slices.Sort(disks)
	const want = "Muster Lab, RackServer R100, ML24B1, [ML24B1-DATA 1Gi ML24B1-NVME 32Gi], 1 card"
	if got := fmt.Sprintf("%s, %s, %s, %v, %d card", facts.Vendor, facts.Model, facts.Serial, disks, len(facts.NICs)); got != want {
		m.t.Errorf("its facts are %s, want %s", got, want)
	}
}

func (m metalLab) hasErasedBothDisks(status api.HostStatus) {
	m.t.Helper()
	if status.LastErase == nil || len(status.LastErase.Disks) != 2 || status.LastErase.Disks[0].Serial == status.LastErase.Disks[1].Serial {
		m.t.Fatalf("its last erase is %+v", status.LastErase)
	}
	m.t.Logf("erased: %v", status.LastErase.Disks)
}

// TestVMDiscovery has an unknown machine with a BIOS boot beside the site's own DHCP server.
func TestVMDiscovery(whole *testing.T) {
	t := newStory(whole)
	m := newMetalLab(t, 0, "--bios", bare, "--dhcp", "proxy")
	const ledger = "the only copy of the ledger"
	known := m.host(bare).Spec
	var name string

	files := m.t.TempDir()
	m.ok(os.WriteFile(filepath.Join(files, "ledger"), []byte(ledger), 0o600))
	m.must(m.try("/usr/sbin/mke2fs", "-q", "-t", "ext4", "-d", files, m.disk(bare, secondDisk)))
	written := func() string {
		return m.must(m.try("stat", "-c", "%n %y", m.disk(bare, systemDisk), m.disk(bare, secondDisk)))
	}
	before := written()
	untouched := func() {
		t.Helper()
		if now := written(); now != before || !m.diskHas(secondDisk, ledger) {
			t.Fatalf("the disks were\n%s\nand are\n%s", before, now)
		}
	}

	t.step("it becomes a Discovered Host, which cannot be installed", func() {
		m.serveDHCP(known.Address)
		m.muster("delete", "host", bare)
		m.kubectl("patch", "siteconfig", "default", "--type", "merge", "-p", `{"spec": {"provisioning": {"discover": true}}}`)
		m.muster("lab", "start", bare)
		eventually(t, "a Host appears", func() error {
			hosts, err := m.client.Hosts().List(t.Context(), metav1.ListOptions{})
			if m.ok(err); len(hosts.Items) == 0 {
				return errors.New("there is none")
			}
			name = hosts.Items[0].Name
			return nil
		})
		m.hasItsFacts(m.awaitHost(name, "is Discovered", func(s api.HostStatus) bool { return s.Phase == api.HostDiscovered }).Facts)
		m.refused(m.tryMuster("host", "install", name), 1, "muster host accept "+name)
		m.refused(m.tryMuster("host", "erase", name), 1, "muster host accept "+name)
		untouched()
	})

	t.step("an install guesses no disk, and overwrites nothing without --erase", func() {
		m.muster("host", "accept", name)
		m.refused(m.tryMuster("host", "install", name, "--wait"), 1, "2 disks could take the system", known.OS.Disk.Serial)
		m.kubectl("patch", "host", name, "--type", "merge", "-p", fmt.Sprintf(`{"spec": {"os": {"disk": {"serial": %q}}}}`, known.OS.Disk.Serial))
		m.refused(m.tryMuster("host", "install", name, "--wait"), 1, "ML24B1-DATA", "ext4", "--erase")
		untouched()
	})

	t.step("host erase leaves it blank and off", func() {
		m.muster("host", "erase", name, "--wait")
		m.hasErasedBothDisks(m.awaitHost(name, "is Pending", func(s api.HostStatus) bool { return s.Phase == api.HostPending }))
		if m.diskHas(secondDisk, ledger) {
			t.Error("the ledger is left")
		}
		m.awaitOff(bare)
		m.hasBooted("default")
	})
}
