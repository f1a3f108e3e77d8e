package jump

import (
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/protocol"
)

// configFormat is the version of the file that this program writes, and the newest that it reads.
const configFormat = 1

// Config is the content of a jump host's file.
type Config struct {
	// Cluster is namespace/name.
	Cluster        string   `json:"cluster"`
	HostKeySeed    []byte   `json:"hostKeySeed"`
	AuthorizedKeys []string `json:"authorizedKeys"`
	// Hosts are all that can be jumped to.
	Hosts []protocol.ClusterHost `json:"hosts"`
}

// Write replaces the file at path, unless it already says the same. A running jump host follows it.
func (c Config) Write(path string) error {
	return durable.Write(path, durable.Encode(configFormat, c), 0o600)
}

// settings are a Config, ready for use. They never change.
type settings struct {
	Config
	hostKey ssh.Signer
	// keys are the authorized keys' fingerprints.
	keys map[string]bool
}

func parse(content []byte) (*settings, error) {
	var file Config
	if err := durable.Decode("it", content, configFormat, &file); err != nil {
		return nil, err
	}
	if len(file.HostKeySeed) != ed25519.SeedSize {
		return nil, fmt.Errorf("hostKeySeed must have %d bytes", ed25519.SeedSize)
	}
	hostKey, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(file.HostKeySeed))
	if err != nil {
		return nil, err
	}
	s := &settings{Config: file, hostKey: hostKey, keys: map[string]bool{}}
	for _, line := range file.AuthorizedKeys {
		// The API refuses what is skipped here. To refuse the whole file would leave a removed key in force.
		if key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && len(options) == 0 {
			s.keys[ssh.FingerprintSHA256(key)] = true
		}
	}
	return s, nil
}

// addressOf returns a host's address, which is invalid unless the name is that of one of the cluster's hosts.
func (s *settings) addressOf(name string) netip.Addr {
	for _, host := range s.Hosts {
		if strings.EqualFold(host.Name, name) {
			return host.Address
		}
	}
	return netip.Addr{}
}
