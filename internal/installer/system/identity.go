//go:build linux

package system

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"
)

// keptDir is where the data partition has what a host keeps through a reinstall.
const keptDir = "host"

// longestHostname is the kernel's limit.
const longestHostname = 64

var machineID = regexp.MustCompile(`^[0-9a-f]{32}\n$`)

// hostKeys have no RSA key among them, which takes long to make and which no client has needed for years.
var hostKeys = []struct {
	file, algorithm string
	generate        func() (crypto.PrivateKey, error)
}{
	{"ssh_host_ed25519_key", ssh.KeyAlgoED25519, func() (crypto.PrivateKey, error) {
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}},
	{"ssh_host_ecdsa_key", ssh.KeyAlgoECDSA256, func() (crypto.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }},
}

func (i *image) name() error {
	const loopback = "127.0.1.1"
	name := i.Order.Host
	short, _, _ := strings.Cut(name, ".")
	lines := []string{loopback + " " + strings.Join(slices.Compact([]string{name, short}), " ")}
	// An image that counts on cloud-init may have no such file.
	if hosts, _ := i.Read("/etc/hosts"); !bytes.Contains(hosts, []byte("localhost")) {
		lines = append([]string{"127.0.0.1 localhost", "::1 localhost"}, lines...)
	}
	if len(name) > longestHostname {
		name = short[:min(len(short), longestHostname)]
	}
	return errors.Join(
		i.put("/etc/hostname", name+"\n", 0o644),
		i.amend("/etc/hosts", 0o644, func(fields []string) bool { return len(fields) == 0 || fields[0] != loopback }, lines...),
	)
}

// keep returns a file of keptDir. It makes a new one unless the order keeps the data and the old one is sound:
// whoever was root on the host may have put anything there.
func (i *image) keep(file string, isSound func([]byte) bool, generate func() ([]byte, error)) ([]byte, error) {
	if err := i.dataSubdir(keptDir, 0o700); err != nil {
		return nil, err
	}
	name := path.Join(keptDir, file)
	if i.Order.KeepData {
		if info, err := i.data.Lstat(name); err == nil && info.Mode().IsRegular() {
			if content, err := i.data.Read(name); err == nil && isSound(content) {
				return content, nil
			}
		}
		i.Log.Warn("the data partition has no sound copy of a file, so the host gets a new one", "file", file)
	}
	content, err := generate()
	if err != nil {
		return nil, err
	}
	return content, i.data.Write(name, bytes.NewReader(content), 0o600)
}

func (i *image) setMachineID() error {
	id, err := i.keep("machine-id", machineID.Match, func() ([]byte, error) {
		random := uuid.New()
		return []byte(hex.EncodeToString(random[:]) + "\n"), nil
	})
	if err != nil {
		return err
	}
	if i.Has("/var/lib/dbus") {
		err = i.Link("/var/lib/dbus/machine-id", "/etc/machine-id")
	}
	// Every host of the image would share these names and secrets.
	return errors.Join(err, i.nameInitiators(id), i.Remove("/var/lib/systemd/random-seed"), i.Remove("/var/lib/systemd/credential.secret"), i.put("/etc/machine-id", string(id), 0o444))
}

// nameInitiators replaces the names by which a SAN knows the host. Their packages make them when the image is built.
func (i *image) nameInitiators(machineID []byte) (err error) {
	id := uuid.NewSHA1(uuid.Nil, machineID).String()
	for file, prefix := range map[string]string{
		"/etc/iscsi/initiatorname.iscsi": "InitiatorName=iqn.2016-04.com.open-iscsi:",
		"/etc/nvme/hostnqn":              "nqn.2014-08.org.nvmexpress:uuid:",
		"/etc/nvme/hostid":               "",
	} {
		if i.Has(file) {
			err = errors.Join(err, i.put(file, prefix+id+"\n", 0o644))
		}
	}
	return err
}

func (i *image) setHostKeys() error {
	for _, file := range i.Glob("/etc/ssh", "ssh_host_*") {
		if err := i.Remove(file); err != nil {
			return err
		}
	}
	for _, kind := range hostKeys {
		private, err := i.keep(kind.file, func(content []byte) bool {
			key, err := ssh.ParsePrivateKey(content)
			return err == nil && key.PublicKey().Type() == kind.algorithm
		}, func() ([]byte, error) {
			key, err := kind.generate()
			if err != nil {
				return nil, err
			}
			block, err := ssh.MarshalPrivateKey(key, "")
			if err != nil {
				return nil, err
			}
			return pem.EncodeToMemory(block), nil
		})
		if err != nil {
			return err
		}
		key, err := ssh.ParsePrivateKey(private)
		if err != nil {
			return err
		}
		file := path.Join("/etc/ssh", kind.file)
		if err := errors.Join(i.put(file, string(private), 0o600), i.put(file+".pub", string(ssh.MarshalAuthorizedKey(key.PublicKey())), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// authorizeKeys keeps the keys that the image has.
func (i *image) authorizeKeys() error {
	var keys []string
	for n, key := range i.Order.SSHKeys {
		if key = strings.TrimSpace(key); strings.ContainsFunc(key, unicode.IsControl) {
			return fmt.Errorf("the SiteConfig's spec.provisioning.sshKeys[%d] is not one line; correct it", n)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil
	}
	if _, err := i.MakeDir("/root/.ssh", 0o700); err != nil {
		return err
	}
	return i.amend("/root/.ssh/authorized_keys", 0o600, func(fields []string) bool { return !slices.Contains(keys, strings.Join(fields, " ")) }, keys...)
}
