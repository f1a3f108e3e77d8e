package enroll

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// LoadIdentities returns the keys in these files or, without any, those of the SSH agent and of ~/.ssh.
// A key with a passphrase is used through the agent, whose connection stays open for as long as the process.
func LoadIdentities(paths []string) ([]ssh.Signer, error) {
	var held []ssh.Signer
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
		if conn, err := net.Dial("unix", socket); err == nil {
			held, _ = agent.NewClient(conn).Signers()
		}
	}
	var signers []ssh.Signer
	named := len(paths) > 0
	if !named {
		signers = held
		home, _ := os.UserHomeDir()
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			paths = append(paths, filepath.Join(home, ".ssh", name))
		}
	}
	var faults []error
	for _, path := range paths {
		signer, err := loadIdentity(path, held)
		if err == nil {
			signers = append(signers, signer)
		} else if named || !errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, err)
		}
	}
	if len(signers) == 0 && len(faults) == 0 {
		return nil, errors.New("there is no SSH key, in an agent or in ~/.ssh. Name one with --identity")
	}
	if named || len(signers) == 0 {
		return signers, errors.Join(faults...)
	}
	return signers, nil
}

func loadIdentity(path string, held []ssh.Signer) (ssh.Signer, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading an SSH key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(content)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		for _, candidate := range held {
			if locked.PublicKey != nil && ssh.FingerprintSHA256(candidate.PublicKey()) == ssh.FingerprintSHA256(locked.PublicKey) {
				return candidate, nil
			}
		}
		return nil, fmt.Errorf("the SSH key %[1]s has a passphrase. Run `ssh-add %[1]s` first", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a private SSH key: %w", path, err)
	}
	return signer, nil
}
