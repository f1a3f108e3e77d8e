package enroll

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Check finds what is wrong with the files that the command line names, before any machine is touched.
func (s *SSH) Check() error {
	var faults []error
	if len(s.Identities) > 0 {
		_, release, err := s.signers(login{}, false)
		if faults = append(faults, err); err == nil {
			release()
		}
	}
	if s.ConfigFile != "" {
		_, err := os.Stat(s.ConfigFile)
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

// signers returns the certificates and keys to offer, each once. A key with a passphrase, or on a token, is used through
// the SSH agent, whose connection release ends.
func (s *SSH) signers(l login, isJumpHost bool) (signers []ssh.Signer, release func(), err error) {
	held, release := agentKeys(l)
	paths, named := s.Identities, len(s.Identities) > 0 && !isJumpHost
	if !named {
		paths = slices.Concat(paths, l.paths(l["identityfile"]))
	}
	certificates := l.paths(l["certificatefile"])
	var faults []error
	for _, path := range paths {
		signer, err := loadIdentity(path, held)
		if err == nil {
			signers, certificates = append(signers, signer), append(certificates, path+"-cert.pub")
		} else if named || !errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, err)
		}
	}
	if !named && l.get("identitiesonly") != "yes" {
		// A server allows only a few tries, so the agent's keys that were asked for go first.
		asked := slices.DeleteFunc(slices.Clone(signers), func(signer ssh.Signer) bool { return holder(held, signer.PublicKey()) == nil })
		signers = slices.Concat(asked, held, signers)
	}
	if len(signers) == 0 && len(faults) == 0 {
		faults = append(faults, errors.New("there is no SSH key, in an agent or in ~/.ssh. Name one with --identity"))
	}
	if len(signers) == 0 || named && len(faults) > 0 {
		release()
		return nil, nil, errors.Join(faults...)
	}
	var offered []ssh.Signer
	for _, signer := range append(certified(certificates, slices.Concat(signers, held)), signers...) {
		if holder(offered, signer.PublicKey()) == nil {
			offered = append(offered, signer)
		}
	}
	return offered, release, nil
}

func agentKeys(l login) (held []ssh.Signer, release func()) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if named := l["identityagent"]; len(named) > 0 && named[0] != "SSH_AUTH_SOCK" {
		socket = os.ExpandEnv(l.path(l.get("identityagent")))
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, func() {}
	}
	held, _ = agent.NewClient(conn).Signers()
	return held, func() { _ = conn.Close() }
}

func holder(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if key != nil && bytes.Equal(signer.PublicKey().Marshal(), key.Marshal()) {
			return signer
		}
	}
	return nil
}

func readPublicKey(path string) ssh.PublicKey {
	content, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(content)
	return key
}

// certified pairs the certificates in these files with their keys.
func certified(paths []string, keys []ssh.Signer) (signers []ssh.Signer) {
	for _, path := range paths {
		if certificate, ok := readPublicKey(path).(*ssh.Certificate); ok && holder(keys, certificate.Key) != nil {
			if signer, err := ssh.NewCertSigner(certificate, holder(keys, certificate.Key)); err == nil {
				signers = append(signers, signer)
			}
		}
	}
	return signers
}

func loadIdentity(path string, held []ssh.Signer) (ssh.Signer, error) {
	public := readPublicKey(strings.TrimSuffix(path, ".pub") + ".pub")
	content, unread := os.ReadFile(path)
	signer, err := ssh.ParsePrivateKey(content)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked && locked.PublicKey != nil {
		public = locked.PublicKey
	}
	switch inAgent := holder(held, public); {
	case err == nil:
		return signer, nil
	case inAgent != nil:
		return inAgent, nil
	case unread != nil:
		return nil, fmt.Errorf("reading an SSH key: %w", unread)
	case isLocked:
		return nil, fmt.Errorf("the SSH key %[1]s has a passphrase. Run `ssh-add %[1]s` first", path)
	}
	return nil, fmt.Errorf("%s is not a private SSH key, nor one that the SSH agent holds: %w", path, err)
}
