//go:build linux

package system

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/installer/disks"
	"github.com/muster/muster/internal/installer/disks/diskstest"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

const hostKey, identity = "etc/ssh/ssh_host_ed25519_key", "var/lib/muster/agent/" + agent.IdentityFile

func TestACloudImageBecomesAHostOfItsOwn(t *testing.T) {
	testenv.Need(t, "ssh-keygen", "systemctl")
	r, other := newRig(t, nil), newRig(t, map[string]string{"etc/selinux/config": "SELINUX=enforcing\n", "etc/hosts": ""})
	must(t, r.configure())
	must(t, other.configure())
	r.want(map[string]string{
		protocol.InstalledFile: "order-1\n", enroll.BinaryPath: "the program",
		"etc/hostname": "h1.rack1\n", "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 h1.rack1 h1\n",
		"var/roothome/.ssh/authorized_keys": "ssh-ed25519 AAAAimage\n" + siteKey + "\n",
		"etc/ssh/ssh_host_rsa_key":          "", "var/lib/systemd/random-seed": "", "var/lib/dbus/machine-id": "-> /etc/machine-id",
		"etc/netplan/90-default.yaml": "", "etc/systemd/network/01-all.network": "", asideDir + "/etc/netplan/90-default.yaml": "dhcp4: true",
		"etc/resolv.conf": "-> ../run/systemd/resolve/stub-resolv.conf",
		"etc/systemd/system/muster-agent.service.d/data.conf": "[Unit]\nRequiresMountsFor=/var/lib/muster /var/lib/kubelet /var/log/pods\n",
	})
	other.want(map[string]string{"etc/hosts": "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 h1.rack1 h1\n"})
	for _, name := range []string{"etc/machine-id", hostKey, "etc/ssh/ssh_host_ecdsa_key", identity} {
		if r.read(name) == other.read(name) {
			t.Errorf("two hosts share %s", name)
		}
	}
	if !strings.HasPrefix(r.read("etc/fstab"), "LABEL=root / ext4 defaults 0 1\nPARTUUID="+dataUUID+" /var/lib/muster ext4 ") {
		t.Errorf("fstab is:\n%s", r.read("etc/fstab"))
	}
	// ssh-keygen also refuses a key that others can read.
	if public := sh(t, "ssh-keygen -y -f %s", r.at(hostKey)); public+"\n" != r.read(hostKey+".pub") {
		t.Errorf("the host's public key is not %s", public)
	}
	sh(t, `cd %s; systemctl --root=. is-enabled muster-agent; test -x usr/local/bin/muster; test -f etc/muster/agent.env; test -f etc/cloud/cloud-init.disabled
		test ! -e .autorelabel; test -f %s/.autorelabel; grep -q 'BEGIN CERTIFICATE' %s`, r.root, other.root, identity)
	if found := sh(t, "grep -rlF %s %s || true", strings.Split(r.Order.JoinToken, ".")[2], r.root); found != "" {
		t.Errorf("the token is in %s", found)
	}
}

func TestHostsShareNoNameOnASAN(t *testing.T) {
	shared := map[string]string{"etc/iscsi/initiatorname.iscsi": "InitiatorName=iqn.1993-08.org.debian:01:1\n", "etc/nvme/hostnqn": "nqn\n", "etc/nvme/hostid": "id\n"}
	r, other, without := newRig(t, shared), newRig(t, shared), newRig(t, nil)
	must(t, errors.Join(r.configure(), other.configure(), without.configure()))
	own := map[string]string{}
	for name := range shared {
		if own[name] = r.read(name); own[name] == other.read(name) {
			t.Errorf("two hosts share %s", name)
		}
		without.want(map[string]string{name: ""})
	}
	must(t, r.reinstall())
	r.want(own)
}

func TestAReinstallKeepsWhoTheHostIs(t *testing.T) {
	r := newRig(t, nil)
	must(t, r.configure())
	sh(t, "cd %s; mkdir agent/upgrade; echo ended >agent/upgrade/state.json; echo state >kubelet/state", r.at(disks.DataDir))
	want := map[string]string{protocol.InstalledFile: "order-2\n", "var/lib/muster/agent/upgrade/state.json": ""}
	for _, name := range []string{"etc/machine-id", hostKey, hostKey + ".pub", "etc/ssh/ssh_host_ecdsa_key", identity, "etc/fstab", "var/lib/muster/kubelet/state"} {
		want[name] = r.read(name)
	}
	must(t, r.reinstall())
	r.want(want)
	must(t, r.configure())
	r.want(want)
}

func TestAReinstallMountsOtherDisksAgain(t *testing.T) {
	r := newRig(t, nil)
	must(t, r.configure())
	const unit, again = "etc/systemd/system/muster-agent.service.d/data.conf", "UUID=5 /mnt/again xfs ro," + optional + "\n"
	want := map[string]string{
		"etc/fstab": r.read("etc/fstab") + "UUID=1 /mnt/db xfs noatime," + optional + " 0 2\nUUID=6 /mnt/short xfs defaults," + optional + "\n" + again,
		unit:        strings.TrimSpace(r.read(unit)) + " /mnt/db /mnt/short /mnt/again\n",
	}
	must(t, os.WriteFile(r.at("var/lib/muster/host/fstab"), []byte("UUID=1 /mnt/db xfs noatime 0 2\nUUID=6 /mnt/short xfs\n"+again+"UUID=2 / xfs\nUUID=3 /var/lib/muster xfs\nUUID=4 /%n xfs"), 0o600))
	must(t, r.reinstall())
	r.want(want)
	must(t, r.configure())
	r.want(want)
}

func TestTheDataPartitionIsNotTrusted(t *testing.T) {
	for script, refusal := range map[string]string{
		"cp host/machine-id other; ln -sf /other host/machine-id": "",
		"rm host/machine-id; mkfifo host/machine-id":              "",
		"truncate -s 1T host/machine-id":                          "",
		"echo more >>host/machine-id":                             "",
		"rm -r host; ln -s ../../../etc host":                     "/var/lib/muster/host is not a directory",
		"rm -r kubelet; ln -s /etc kubelet":                       "/var/lib/muster/kubelet is not a directory",
		"rm agent/identity.json":                                  "lost the host's identity",
	} {
		r := newRig(t, nil)
		must(t, r.configure())
		old := r.read("etc/machine-id")
		sh(t, "cd %s; echo junk >host/ssh_host_ed25519_key; %s", r.at(disks.DataDir), script)
		if err := r.reinstall(); refusal != "" {
			wantError(t, err, refusal)
			r.want(map[string]string{protocol.InstalledFile: ""})
		} else if id := r.read("etc/machine-id"); err != nil || id == old || !machineID.MatchString(id) || !strings.Contains(r.read(hostKey), "PRIVATE KEY") {
			t.Errorf("after %s: %v, with the machine ID %.80q", script, err, id)
		}
	}
}

func TestWhatIsRefusedSpendsNoToken(t *testing.T) {
	for want, spoil := range map[string]func(*rig){
		"has no systemd":           func(r *rig) { must(t, os.Remove(r.at("usr/lib/systemd/systemd"))) },
		"neither systemd-networkd": func(r *rig) { must(t, os.Remove(r.at("usr/lib/systemd/system/"+networkd))) },
		"cannot be a host's name":  func(r *rig) { r.Order.Host = "h1\n10.0.0.1 other" },
		"sshKeys[1]":               func(r *rig) { r.Order.SSHKeys = []string{siteKey, siteKey + "\n" + siteKey} },
		"has 0 cards":              func(r *rig) { r.Uplink.MACs = nil },
		"not all MAC addresses":    func(r *rig) { r.Uplink.MACs[0] += "\nName=*" },
		"no mode of a bond":        func(r *rig) { r.Uplink.BondMode = "fast" },
	} {
		r := newRig(t, nil)
		spoil(r)
		if wantError(t, r.configure(), want); r.requests.Load() != 0 || r.read(protocol.InstalledFile) != "" {
			t.Errorf("%s: the host has joined, or counts as installed", want)
		}
	}
}

func TestAHostThatIsTurnedAwayIsNotInstalled(t *testing.T) {
	r := newRig(t, nil)
	r.requests.Store(2)
	wantError(t, r.configure(), "enrolling the host")
	r.want(map[string]string{protocol.InstalledFile: ""})
}

func TestInstallPutsTheIdentityOnTheDataPartition(t *testing.T) {
	disk, _ := diskstest.Loop(t, 96<<20, 512)
	image, err := os.ReadFile(diskstest.Image(t, cloudImage(nil)))
	must(t, err)
	r := newRig(t, nil)
	r.Order.Target = &protocol.InstallTarget{DataOffset: 32 << 20}
	var identities []string
	for _, r.Order.KeepData = range []bool{false, true} {
		must(t, disks.Write(t.Context(), disk, bytes.NewReader(image), int64(len(image)), 0))
		must(t, Install(t.Context(), disk, r.Host))
		// debugfs reads the devices, and so sees only what was unmounted.
		identities = append(identities, sh(t, "debugfs -R 'cat /agent/identity.json' %sp2", disk))
		sh(t, `debugfs -R 'cat /etc/fstab' %sp1 | grep -i "^PARTUUID=$(sfdisk --part-uuid %[1]s 2) "; ! grep %[1]sp /proc/self/mounts`, disk)
	}
	if !strings.Contains(identities[0], "CERTIFICATE") || identities[0] != identities[1] {
		t.Error("the identity is missing, or has changed")
	}
}
