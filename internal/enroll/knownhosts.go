package enroll

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// KnownHosts checks machines' keys against a file in OpenSSH's format.
type KnownHosts struct {
	path      string
	acceptNew bool
	check     ssh.HostKeyCallback
	appending sync.Mutex
}

// LoadKnownHosts reads the file, which need not exist. With acceptNew, a machine that it lacks is added to it.
func LoadKnownHosts(path string, acceptNew bool) (*KnownHosts, error) {
	check, err := knownhosts.New(path)
	if errors.Is(err, fs.ErrNotExist) {
		check, err = knownhosts.New()
	}
	return &KnownHosts{path: path, acceptNew: acceptNew, check: check}, err
}

func (k *KnownHosts) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	err := k.check(address, remote, key)
	unknown, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case !ok:
		return err
	case len(unknown.Want) > 0:
		return fmt.Errorf("its host key %s is not the one in %s, line %d. If the machine was reinstalled, remove that line",
			ssh.FingerprintSHA256(key), k.path, unknown.Want[0].Line)
	case !k.acceptNew:
		return fmt.Errorf("its host key %s is not in %s. Log in once with ssh, or add --accept-new-host-keys", ssh.FingerprintSHA256(key), k.path)
	}
	return k.add(knownhosts.Line([]string{address}, key))
}

func (k *KnownHosts) add(line string) error {
	k.appending.Lock()
	defer k.appending.Unlock()
	if old, _ := os.ReadFile(k.path); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	if err := os.MkdirAll(filepath.Dir(k.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(k.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	return errors.Join(err, file.Close())
}

// algorithms puts the kinds of key on file for a machine first. It has several, and offering another would
// look like a changed key.
func (k *KnownHosts) algorithms(address string, remote net.Addr) (algorithms []string) {
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if known, ok := errors.AsType[*knownhosts.KeyError](k.check(address, remote, nobody)); ok {
		for _, want := range known.Want {
			if kind := want.Key.Type(); kind == ssh.KeyAlgoRSA {
				algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
			} else {
				algorithms = append(algorithms, kind)
			}
		}
	}
	return append(algorithms, ssh.SupportedAlgorithms().HostKeys...)
}
