package lab

import (
	"bytes"
	"crypto/ed25519"
	"encoding/csv"
	"encoding/pem"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/muster/muster/internal/lab/guest"
)

const (
	sshd    = "/usr/sbin/sshd"
	sshUnit = "ssh.service"

	sshdConfig = "HostKey /etc/ssh/ssh_host_ed25519_key\nAuthorizedKeysFile /etc/ssh/authorized_keys\n" +
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
)

// SSHFiles are what it takes to enrol the hosts of a lab made with Options.SSH.
type SSHFiles struct{ Identity, KnownHosts, Inventory string }

// SSHFiles returns the files' paths.
func (l *Lab) SSHFiles() SSHFiles {
	return SSHFiles{Identity: l.data("id_ed25519"), KnownHosts: l.data("known_hosts"), Inventory: l.data("hosts.csv")}
}

// provisionSSH makes the hosts that let root in: the VMs, and under Options.SSH the others, where the user lab may use sudo too.
func (l *Lab) provisionSSH(bmcs bmcs) error {
	identity, authorized, err := newSSHKey()
	if err != nil {
		return err
	}
	var knownHosts, inventory bytes.Buffer
	rows := [][]string{{"name", "address", "bmc", "username", "password", "fingerprint", "rack"}}
	for number := 1; number <= l.AllHosts(); number++ {
		name, port := l.hostName(number), l.Host(number)
		if !l.SSH && !l.isVM(name) {
			continue
		}
		hostKey, public, err := newSSHKey()
		if err != nil {
			return err
		}
		fmt.Fprintln(&knownHosts, knownhosts.Line([]string{port.IPv4.Addr().String(), port.IPv6.Addr().String()}, public))
		rows = append(rows, []string{name, port.IPv4.Addr().String(), bmcs.Addresses[name], bmcUser, bmcs.Password, bmcs.Fingerprint, l.rackName(number)})
		if l.isVM(name) {
			err = l.provisionVM(name, hostKey)
		} else {
			err = l.provisionHost(name, func(disk guest.Disk) error { return installSSH(disk, hostKey, authorized) })
		}
		if err != nil {
			return err
		}
	}
	files := l.SSHFiles()
	return errors.Join(
		csv.NewWriter(&inventory).WriteAll(rows),
		writeForUser(files.Identity, identity), writeForUser(files.Identity+".pub", ssh.MarshalAuthorizedKey(authorized)),
		writeForUser(files.KnownHosts, knownHosts.Bytes()), writeForUser(files.Inventory, inventory.Bytes()),
	)
}

func installSSH(disk guest.Disk, hostKey []byte, authorized ssh.PublicKey) error {
	return errors.Join(
		disk.Write("/etc/ssh/sshd_config", sshdConfig, 0o644),
		disk.Write("/etc/ssh/ssh_host_ed25519_key", string(hostKey), 0o600),
		disk.Write("/etc/ssh/authorized_keys", string(ssh.MarshalAuthorizedKey(authorized)), 0o644),
		disk.Write("/etc/sudoers", "lab ALL=(ALL) NOPASSWD: ALL\n", 0o440),
		disk.Write("/etc/pam.d/other", "auth required pam_deny.so\naccount required pam_permit.so\nsession required pam_permit.so\n", 0o644),
		disk.Install(sshUnit, service(sshd+" -D -e", "RuntimeDirectory=sshd")),
	)
}

func newSSHKey() (private []byte, public ssh.PublicKey, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(privateKey, "")
	if err != nil {
		return nil, nil, err
	}
	public, err = ssh.NewPublicKey(publicKey)
	return pem.EncodeToMemory(block), public, err
}
