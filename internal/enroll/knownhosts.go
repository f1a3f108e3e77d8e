package enroll

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// hostKeyFiles keeps one login from reading a line that another has half written.
var hostKeyFiles sync.Mutex

// knownHost is what files in OpenSSH's format say of one machine.
type knownHost struct {
	// address is the one that it is on file under, and path the file that takes a new key.
	address, path   string
	acceptNew, hash bool
	// byName is a second address to look under, or empty.
	byName string
	check  ssh.HostKeyCallback
	// keys are its own, as against those of authorities.
	keys []knownhosts.KnownKey
}

func (s *SSH) knownHosts(l login) (*knownHost, error) {
	files := []string{s.KnownHosts}
	if s.KnownHosts == "" {
		files = l.paths(strings.Fields(cmp.Or(l.get("userknownhostsfile"), os.DevNull) + " " + l.get("globalknownhostsfile")))
	}
	k := &knownHost{
		address: l.address(), path: files[0], hash: l.get("hashknownhosts") == "yes",
		acceptNew: s.AcceptNew || slices.Contains([]string{"accept-new", "false"}, l.get("stricthostkeychecking")),
	}
	if alias := l.get("hostkeyalias"); alias != "" {
		k.address = net.JoinHostPort(alias, "22")
	}
	hostKeyFiles.Lock()
	defer hostKeyFiles.Unlock()
	var err error
	if k.check, err = knownhosts.New(slices.DeleteFunc(files, func(path string) bool { return !exists(path) })...); err != nil {
		return nil, err
	}
	k.keys, _ = k.onFile(k.address)
	if name := l.get(typedName); name != "" && l.get("hostkeyalias") == "" {
		k.byName = net.JoinHostPort(name, l.get("port"))
		named, _ := k.onFile(k.byName)
		k.keys = append(k.keys, named...)
	}
	return k, nil
}

func (k *knownHost) onFile(address string) (keys, authorities []knownhosts.KnownKey) {
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	unknown, ok := errors.AsType[*knownhosts.KeyError](k.check(address, &net.TCPAddr{}, nobody))
	if !ok {
		return nil, nil
	}
	for _, known := range unknown.Want {
		// The library does not say which kind of line a key is from.
		content, _ := os.ReadFile(known.Filename)
		if lines := strings.Split(string(content), "\n"); known.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[known.Line-1]), "@cert-authority") {
			authorities = append(authorities, known)
		} else {
			keys = append(keys, known)
		}
	}
	return keys, authorities
}

// addresses are those to look under. As in ssh, what is known without a port counts for a port that has no key of its own.
func (k *knownHost) addresses() (all []string) {
	for _, address := range []string{k.address, k.byName} {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			continue
		}
		if all = append(all, address); port != "22" && len(k.keys) == 0 {
			all = append(all, net.JoinHostPort(host, "22"))
		}
	}
	return all
}

// verify takes a certificate that no authority on file vouches for as the plain key in it.
func (k *knownHost) verify(key ssh.PublicKey) error {
	shown, involved := []ssh.PublicKey{key}, []ssh.PublicKey{key}
	certificate, isCertificate := key.(*ssh.Certificate)
	if isCertificate {
		key = certificate.Key
		shown, involved = append(shown, key), []ssh.PublicKey{key, certificate.SignatureKey}
	}
	for _, each := range involved {
		if revoked, ok := errors.AsType[*knownhosts.RevokedError](k.check(k.address, &net.TCPAddr{}, each)); ok {
			return fmt.Errorf("its host key, or the key that signed it, is revoked in %s, line %d", revoked.Revoked.Filename, revoked.Revoked.Line)
		}
	}
	var flaw string
	for _, address := range k.addresses() {
		for _, each := range shown {
			err := k.check(address, &net.TCPAddr{}, each)
			if err == nil {
				return nil
			}
			_, certified := each.(*ssh.Certificate)
			if _, authorities := k.onFile(address); certified && len(authorities) > 0 {
				flaw = fmt.Sprintf("its host certificate is not valid (%s), and ", printable(strings.TrimPrefix(err.Error(), "ssh: ")))
			}
		}
	}
	switch {
	case len(k.keys) > 0:
		return fmt.Errorf("%sits host key %s is not the one in %s, line %d. If the machine was reinstalled, remove that line",
			flaw, ssh.FingerprintSHA256(key), k.keys[0].Filename, k.keys[0].Line)
	case !k.acceptNew:
		return fmt.Errorf("%sits host key %s is not in %s. Log in once with ssh, or add --accept-new-host-keys", flaw, ssh.FingerprintSHA256(key), k.path)
	}
	return k.add(key)
}

func (k *knownHost) add(key ssh.PublicKey) error {
	name := knownhosts.Normalize(k.address)
	if k.hash {
		name = knownhosts.HashHostname(name)
	}
	line := name + " " + string(ssh.MarshalAuthorizedKey(key))
	hostKeyFiles.Lock()
	defer hostKeyFiles.Unlock()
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
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}

// algorithms puts first what can be checked: certificates if an authority is on file, then the kinds of key that are.
// A machine has several keys, and another would look like a changed one.
func (k *knownHost) algorithms() []string {
	var certificates, known, plain []string
	for _, algorithm := range ssh.SupportedAlgorithms().HostKeys {
		if strings.Contains(algorithm, "-cert-") {
			certificates = append(certificates, algorithm)
		} else {
			plain = append(plain, algorithm)
		}
	}
	for _, address := range k.addresses() {
		keys, authorities := k.onFile(address)
		if len(authorities) > 0 {
			known = slices.Concat(certificates, known)
		}
		for _, each := range keys {
			if kind := each.Key.Type(); kind == ssh.KeyAlgoRSA {
				known = append(known, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
			} else {
				known = append(known, kind)
			}
		}
	}
	return slices.Concat(known, plain, certificates)
}
